import pytest
from PIL import Image

from mien.client import Client
from mien.errors import NotFound, PoorQuality
from tests.support.head_turns import record_turns
from tests.support.id_cards import create_card
from tests.support.images import encode_image
from tests.support.liveness import SCREEN_COLOR, create_camera_frame
from tests.support.servers import ADMIN_KEY
from tests.support.videos import encode_video


@pytest.fixture
def client(liveness_server):
    with Client(liveness_server.url, ADMIN_KEY, liveness_server.create_collection().name) as instance:
        yield instance


def test_liveness_option_reaches_each_route(client, orl):
    attack = create_camera_frame(orl["s5"][4], SCREEN_COLOR)
    client.enroll("s5", orl["s5"][0])
    assert client.verify("s5", attack, liveness=True).reason == "presentation_attack"
    assert not client.detect(attack, liveness=True).faces[0].liveness.is_live
    with pytest.raises(PoorQuality):
        client.enroll("s5", attack, liveness=True)
    assert client.compare(attack, orl["s5"][0]).match
    client.change_collection(require_liveness=True)
    assert client.compare(attack, orl["s5"][0]).reason == "presentation_attack"


@pytest.mark.parametrize(
    "encode", [encode_video, lambda frames: list(map(encode_image, frames))], ids=["video", "frames"]
)
def test_challenge_is_answered_once(client, orl, encode):
    challenge = client.create_challenge()
    recording = encode(record_turns(orl["s5"][4], challenge.steps))
    result = client.answer_challenge(challenge, recording, reference=create_card(Image.open(orl["s5"][0]), 2.2))
    assert result.is_live and result.comparison.match
    with pytest.raises(NotFound):
        client.answer_challenge(challenge.id, recording)
