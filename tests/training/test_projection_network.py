import numpy as np
import pytest

from mien.engines.mslbp.descriptor import BIN_COUNT, CELL_COUNT
from mien.engines.mslbp.engine import compute_embedding
from mien.training.cell_subspaces import fit_cell_subspaces
from mien.training.projection_network import ProjectionNetwork

DESCRIPTORS = np.random.default_rng(0).integers(0, 60, (30, 2, CELL_COUNT, BIN_COUNT), np.uint8)


@pytest.fixture(scope="module")
def subspaces():
    return fit_cell_subspaces(DESCRIPTORS.transpose(2, 1, 0, 3).repeat(2, axis=2) + np.arange(60)[:, None] % 2)


@pytest.fixture
def network(subspaces):
    rng = np.random.default_rng(1)
    network = ProjectionNetwork(subspaces, rng)
    for parameter in network.parameters:
        parameter += rng.normal(0, 0.2, parameter.shape)
    return network


@pytest.mark.parametrize("index", range(3))
def test_gradient_matches_finite_differences(subspaces, network, index):
    rng = np.random.default_rng(2)
    network.cell_weights, network.gate_biases, network.projection = (p.astype(float) for p in network.parameters)
    samples = subspaces.project_descriptors(DESCRIPTORS[:4])
    mask = rng.integers(2, size=(4, network.projection.shape[1]))
    direction = rng.normal(size=network.parameters[index].shape)
    gradient = network.compute_gradients(samples, mask, lambda embeddings: 2 * embeddings)[index]
    losses = []
    for step in (1e-6, -2e-6):
        network.parameters[index] += step * direction
        losses.append((network.project_features(network.compute_features(samples) * mask) ** 2).sum())
    assert (gradient * direction).sum() == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-4)


def test_exported_stages_give_the_embeddings_of_the_network(subspaces, network):
    block_projection, projection = network.export_stages()
    expected = network.project_features(network.compute_features(subspaces.project_descriptors(DESCRIPTORS)))
    for descriptor, embedding in zip(DESCRIPTORS, expected, strict=True):
        exported = compute_embedding(projection, block_projection.project_descriptor(descriptor))
        assert exported @ embedding / np.linalg.norm(embedding) > 0.99
