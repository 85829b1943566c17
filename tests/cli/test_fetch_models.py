from mien.cli import main
from tests.support.networks import write_test_network


def test_fetch_models_copies_the_files_to_one_directory(tmp_path, yunet_directory, monkeypatch, capsys):
    yunet = next(yunet_directory.glob("*.onnx"))
    (tmp_path / yunet.name).symlink_to(yunet)
    monkeypatch.setenv("MIEN_MODEL_DIR", str(tmp_path))
    monkeypatch.setenv("MIEN_NEURAL_MODEL", write_test_network(tmp_path))
    assert main(["fetch-models", str(tmp_path / "out")]) == 0
    assert {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()} == {
        file.name: file.read_bytes() for file in tmp_path.glob("*.onnx")
    }

    monkeypatch.setenv("MIEN_NEURAL_MODEL", "mobilefacenet")
    assert main(["fetch-models"]) == 1
    assert "Put mobilefacenet.onnx in" in capsys.readouterr().err
