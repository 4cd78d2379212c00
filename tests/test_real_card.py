"""scripts/real-card, rehearsed on the virtual GPU."""

import json
import tarfile

from harness import ONE_PYTHON, ROOT, execute


def test_it_goes_on_past_a_failure_and_says_that_the_card_was_virtual(tmp_path):
    # The first trial's job imports this, and the second's does not.
    (tmp_path / "transformer.py").write_text("raise SystemExit('broken')")
    (tmp_path / "out").mkdir()
    command = [
        ROOT / "scripts/real-card",
        "--python",
        ONE_PYTHON,
        "--virtual",
        "h100",
        "-o",
        tmp_path / "out",
    ]
    environment = ["env", f"PYTHONPATH={tmp_path}"]
    result = execute(*environment, *command, "exact/graph", "exact/killed", status=1)

    (archive,) = (tmp_path / "out").iterdir()
    assert archive.name.startswith("virtual-card-") and str(archive) in result.stdout
    with tarfile.open(archive) as opened:
        files = {m.name.split("/", 1)[1]: opened.extractfile(m).read() for m in opened if m.isfile()}
    headline, broken, killed = files["summary.txt"].decode().splitlines()
    assert "VIRTUAL GPU" in headline and headline in result.stdout
    assert broken.split()[:2] == ["FAILED", "exact/graph"] and b"broken" in files["exact/graph/output.txt"]
    assert killed.split()[:2] == ["ok", "exact/killed"] and killed.endswith("totals equal PyTorch's")
    assert json.loads(files["machine.json"])["virtual"] is True
    assert any(name.startswith("exact/killed/run/") for name in files)
