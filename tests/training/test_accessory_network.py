import numpy as np

from mien.inference.perceptron import Perceptron
from mien.training.accessory_network import generate_samples, train_accessory_network
from mien.vision.condition import ACCESSORY_WEIGHTS_PATH


def test_shipped_network_estimates_similarity_from_accessories_on_unseen_faces(portrait_crops):
    features, targets = generate_samples([crop.gray_pixels for crop in portrait_crops], 60, seed=100)
    network = Perceptron.load_weights(ACCESSORY_WEIGHTS_PATH)
    outputs = np.array([network.compute_outputs(row).item() for row in features])
    assert np.corrcoef(outputs, targets)[0, 1] > 0.7
    assert np.median(outputs[targets == 0]) < 0.02


def test_training_returns_network_shaped_like_the_shipped_one(portrait_crops):
    trained = train_accessory_network([crop.gray_pixels for crop in portrait_crops], 32, 1, print)
    shipped = Perceptron.load_weights(ACCESSORY_WEIGHTS_PATH)
    assert [layer.shape for layer in trained.layers] == [layer.shape for layer in shipped.layers]
