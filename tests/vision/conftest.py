import pytest

from mien.vision import FaceExtractor


@pytest.fixture(scope="module")
def extractors(yunet_directory):
    return {name: FaceExtractor(name, yunet_directory) for name in ("yunet", "haar")}


@pytest.fixture(params=["yunet", "haar"])
def extractor(request, extractors):
    return extractors[request.param]
