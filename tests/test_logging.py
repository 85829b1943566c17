import json
import subprocess
import sys


def test_malformed_record_is_reported_without_its_arguments():
    script = (
        "import logging; from mien.observability.logging import configure_logging; configure_logging();"
        "logging.getLogger('library').warning('%d', 'e-1042')"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert json.loads(output)["logger"] == "library"
    assert "e-1042" not in output
