import numpy as np

from mien.engines.mslbp.engine import Mslbp
from mien.imaging.image import LazyImage
from mien.training.condition_network import generate_samples, train_condition_network
from mien.vision import FaceExtractor


def test_trained_network_predicts_the_conditions_from_unstandardized_features(orl):
    extractor = FaceExtractor("haar", None)
    photos = [paths[0] for paths in list(orl.values())[:14]]
    crops = [extractor.extract_faces(LazyImage(path.read_bytes()), cropped=True)[0].crop for path in photos]
    model = Mslbp().load_starter_model()
    features, targets = generate_samples(crops, np.arange(len(crops)), model, model, 40)
    network = train_condition_network(features, targets, 60, lambda _: None)
    outputs = np.array([network.compute_outputs(row) for row in features])
    assert ((outputs - targets).std(axis=0) < 0.6 * targets.std(axis=0)).all()
