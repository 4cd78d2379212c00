"""The sandbox leaves the user's files as they were, and lets the run out."""

import json
import os
import signal
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import MIB, ONE_PYTHON, PROGRAMS, environment, execute, memtrace, report
from jobs import started, wait_until
from sandboxes import ALLOCATE, LAYERED, contents, notes, only_in

VANDAL = """
for folder in $FOLDERS; do (
    cd $folder; echo new > old; echo new > added; rm -f doomed; mv inner moved; chmod 600 private; cat old
); done
python3 -Ic 'import sqlite3; c = sqlite3.connect("kept/runs.db"); c.execute("delete from t"); c.commit()'
env -i /bin/sh -c 'echo new > top'
"""


def fill(folder):
    (folder / "inner").mkdir(parents=True)
    for name in ("old", "doomed", "private", "inner/deep"):
        (folder / name).write_text("old\n")
    return folder


@pytest.fixture
def shared_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        yield Path(name)


@pytest.mark.parametrize("command", ["vgpu", "fit"])
def test_no_file_changes(box, command, shared_memory):
    folders = [fill(box.home / "kept"), fill(box.home / "hub"), fill(shared_memory)]
    with sqlite3.connect(box.home / "kept/runs.db") as database:
        database.execute("create table t as select 1")
    (box.home / "top").write_text("old\n")
    box.give(shared_memory)
    before = list(map(contents, folders))
    tracer = "memtrace run -o . --" * (command == "vgpu")
    script = f"{VANDAL}\necho new > {shared_memory}.pt; {tracer} {ALLOCATE}"
    settings = {"FOLDERS": f"kept hub {shared_memory}", "HF_HUB_CACHE": box.home / "hub"}
    # To a job that clears its environment and makes no step, fit gives no verdict.
    options, status = (["-o", "."], 2) if command == "fit" else ([], 0)
    result = box.run(script, *options, command=command, status=status, **settings)
    assert result.stdout.startswith(("new\n" if box.has_layers else "old\n") * 3)
    assert list(map(contents, folders)) == before
    assert (box.home / "top").read_text() == "old\n"
    assert not Path(f"{shared_memory}.pt").exists()
    (note,) = notes(result)
    assert "--write" in note
    assert report(box.home)["gpus"][0]["max_allocated"] == MIB


def test_write_lets_out_those_folders_only(box):
    script = "echo 1 > a/file; echo 2 > $TMPDIR/tmp1; mv $TMPDIR/tmp1 new/b/file; echo 3 > ab/file; true"
    for name in ("a", "ab"):
        (box.home / name).mkdir()
    box.run(script, "--write", "a", "--write=new/b", TMPDIR="/tmp")
    assert {path.parent.name: path.read_text() for path in box.home.rglob("file")} == {"a": "1\n", "b": "2\n"}


def test_write_takes_a_folder(tmp_path):
    (tmp_path / "file").touch()
    said = memtrace("vgpu", "--gpu", "a10", "--write", tmp_path / "file", "--", "true", status=2).stderr
    assert "Give --write a folder" in said


def test_a_quiet_job_hears_nothing(box):
    (box.home / "module.py").write_text("import multiprocessing as m, socket, tempfile\n")
    source = "from module import *; m.Lock(); tempfile.mkstemp(); socket.getfqdn(); print(open('module.py'))"
    result = box.run(f'mkdir -p "$PWD"; rm -f absent; echo > /dev/stderr; python3 -c "{source}"', status=None)
    assert "module.py" in result.stdout
    assert notes(result) == []


def test_redirected_output_is_written_and_has_the_note_by_the_exit(box):
    with (box.home / "log").open("a") as log:
        words = list(map(str, box.words("echo one; echo two >> /dev/stdout; echo > saved; exit 7")))
        variables = environment(**box.environment())
        assert subprocess.run(words, cwd=box.home, env=variables, stdout=log, stderr=log).returncode == 7
    text = (box.home / "log").read_text()
    assert "one\ntwo\n" in text
    assert "--write" in text


@pytest.mark.parametrize(
    "line",
    [
        "mkdir -p runs/a 2>/dev/null; memtrace run -o link/a -- JOB; memtrace report runs/a",
        "env -i $(env | grep -e ^LD_PRELOAD -e ^MEMTRACE_VGPU) $(which memtrace) run -o runs/a -- JOB",
        "LD_PRELOAD=$(memtrace --preload-path):$LD_PRELOAD MEMTRACE_OUTPUT=runs/a JOB",
        "cd runs; LD_PRELOAD=$(memtrace --preload-path):$LD_PRELOAD JOB",
    ],
    ids=["run", "no environment", "preloaded", "unnamed"],
)
def test_the_run_is_written(box, line):
    (box.home / "runs").mkdir()
    (box.home / "link").symlink_to(box.home / "runs")
    result = box.run(line.replace("JOB", ALLOCATE))
    (run,) = (box.home / "runs").iterdir()
    assert report(run)["gpus"][0]["max_allocated"] == MIB
    assert "/proc/" not in result.stderr


@pytest.mark.parametrize("how", ["-o run", "--dormant"])
def test_a_live_job_can_be_read_and_attached_to(box, how):
    job = ALLOCATE[:-1] + "; print(flush=True); input()'"
    with started(*box.words(f"exec memtrace run {how} -- {job}"), cwd=box.home, **box.environment()) as live:
        live.stdout.readline()
        attach = [box.memtrace, "attach", "--pid", live.pid, "--duration", "0.1", "-o", "attached"]
        execute(*box.launcher, *attach, cwd=box.home)
        assert list((box.home / "attached").glob("*.mtrace"))
        if how != "--dormant":
            assert report(box.home / "run")["gpus"][0]["max_allocated"] == MIB


@only_in(*LAYERED)
def test_folders_can_be_renamed_and_files_moved(box):
    before = contents(fill(box.home / "kept"))
    source = """
import os, tempfile
os.rename("kept", "older")
os.replace(tempfile.mkstemp(dir="/var/tmp")[1], "older/old")
print(os.path.exists("kept"), repr(open("older/old").read()), open("older/inner/deep").read())
"""
    assert box.run('python3 -c "$SOURCE"', SOURCE=source).stdout == "False '' old\n\n"
    assert contents(box.home / "kept") == before


@only_in("this user")
@pytest.mark.parametrize("user", ["0", "1000"])
def test_a_folder_with_a_mount_below_it_can_be_written(box, user):
    before = contents(fill(box.home / "work"))
    script = "echo new > old; echo a > added; echo b > inner/added; cat old added inner/{added,data}"
    mounted = 'mount -t tmpfs none work/inner; echo c > work/inner/data; cd work; exec "$@"'
    outer = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        mounted,
        "sh",
        "unshare",
        f"--map-user={user}",
        f"--map-group={user}",
    ]
    assert execute(*outer, *box.words(script), cwd=box.home, **box.environment()).stdout == "new\na\nb\nc\n"
    assert contents(box.home / "work") == before


def test_a_dataset_is_copied_only_once_it_is_written_to(box):
    source = """
import mmap, os
is_copied = lambda: os.stat("data").st_ctime_ns != before
before = os.stat("data").st_ctime_ns
file = open("data", "r+b", buffering=0)
view = mmap.mmap(file.fileno(), 0)
print(view[:3], is_copied())
view[0] = ord("c")
print(view[:3], is_copied())
if os.environ["HAS_LAYERS"] == "True":
    view.flush()
    print(open("data", "rb").read(3), is_copied())
    file.seek(1)
    file.write(b"u")
    print(view[:3], open("data", "rb").read(3))
"""
    with (box.home / "data").open("wb") as data:
        data.write(b"old")
        data.truncate(65 * MIB)
    said = box.run('python3 -c "$SOURCE"', SOURCE=source, HAS_LAYERS=box.has_layers).stdout.splitlines()
    assert said == ["b'old' False", "b'cld' False", *["b'cld' True", "b'cud' b'cud'"] * box.has_layers]
    with (box.home / "data").open("rb") as data:
        assert data.read(3) == b"old"


@only_in(*LAYERED)
def test_many_small_datasets_are_copied_only_up_to_a_bound(box):
    source = """
import glob, os
before = {path: os.stat(path).st_ctime_ns for path in glob.glob("shard*")}
print(sum(os.fstat(os.open(path, os.O_RDWR)).st_ctime_ns != before[path] for path in before))
"""
    for number in range(20):
        with (box.home / f"shard{number}").open("wb") as shard:
            shard.truncate(16 * MIB)
    assert box.run('python3 -c "$SOURCE"', SOURCE=source).stdout == "8\n"


@only_in(*LAYERED)
def test_a_large_database_can_be_changed(box):
    with sqlite3.connect(box.home / "runs.db") as database:
        database.execute(f"create table t as select zeroblob({20 * MIB})")
    before = (box.home / "runs.db").read_bytes()
    source = """
import sqlite3
with sqlite3.connect("runs.db") as database:
    database.execute("insert into t values (1)")
print(sqlite3.connect("runs.db").execute("select count(*) from t").fetchone())
"""
    assert box.run('python3 -c "$SOURCE"', SOURCE=source).stdout == "(2,)\n"
    assert (box.home / "runs.db").read_bytes() == before


@only_in("not root")
def test_a_link_to_a_folder_below_strangers_can_be_written(box):
    with tempfile.TemporaryDirectory() as disk:
        Path(disk).chmod(0o755)
        own = fill(Path(disk) / "users/me")
        box.give(own)
        (box.home / "checkpoints").symlink_to(own)
        assert (
            box.run("cd checkpoints; echo new > old; mv inner moved; cat old moved/*").stdout == "new\nold\n"
        )
        assert (own / "old").read_text() == "old\n"


@only_in("no namespaces")
def test_a_refused_cache_is_named_only_if_the_command_fails(box):
    assert notes(box.run("mkdir .cache/tool; true")) == []
    assert ".cache/tool" in notes(box.run("mkdir .cache/tool", status=1))[0]


def test_fit_lets_out_no_run_but_its_own(box):
    (box.home / "real").mkdir()
    (box.home / "real/a.mtrace").write_text("from a real GPU")
    box.run(f"memtrace run --force -o real -- {ALLOCATE}", "-o", "run", command="fit", status=2)
    assert [path.name for path in (box.home / "real").iterdir()] == ["a.mtrace"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("command", ["vgpu", "fit"])
def test_nothing_stays_after_a_kill(box, command):
    script = "(setsid env -i sleep 600 & echo $!); echo $MLFLOW_TRACKING_URI; sleep 600; true"
    words = box.words(script, command=command)
    with started(*words, cwd=box.home, **box.environment(TMPDIR=box.home)) as job:
        orphan = int(job.stdout.readline())
        scratch = Path(job.stdout.readline().strip().removeprefix("sqlite:///")).parent
        assert is_running(orphan)
        assert scratch.exists()
        os.kill(job.pid, signal.SIGKILL)
        job.communicate(timeout=120)
    wait_until(lambda: not is_running(orphan) and not scratch.exists())
    assert [path.name for path in box.home.iterdir()] == [".cache"]


def test_signals_do_not_fail_the_calls_that_wait_for_the_guardian(box):
    source = """
import os, signal, socket, tempfile
os.chdir(tempfile.mkdtemp())
server = socket.create_server("socket", family=socket.AF_UNIX)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 2e-4, 2e-4)
for _ in range(300):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("socket")
        client.send(b"x")
        server.accept()[0].close()
    os.mkdir("a"), os.rename("a", "b"), os.rmdir("b")
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    box.run('python3 -c "$SOURCE"', SOURCE=source)


@only_in("this user")
def test_what_a_command_leaves_in_the_background_may_finish(box):
    result = box.run("(sleep 1.2; echo new > file; cat file) &")
    assert result.stdout == "new\n"
    assert not (box.home / "file").exists()


@only_in("this user")
def test_a_sandbox_in_a_sandbox_gets_no_more_than_it_asked_for(box):
    inner = f'memtrace fit --json --gpu a10 -o run -- sh -c "echo > file; {ALLOCATE}"'
    assert json.loads(box.run(inner).stdout)["fits"] is True
    assert not (box.home / "file").exists()
    assert "already in a sandbox" in box.run(inner.replace("-o", "--force -o"), "--network", status=2).stderr


@only_in("no namespaces")
@pytest.mark.parametrize("command", ["vgpu", "fit"])
@pytest.mark.parametrize("missing", ["DENY_LANDLOCK", "DENY_SECCOMP"])
def test_with_no_protection_it_asks_for_consent(box, command, missing):
    script, settings = f"echo new > file; {ALLOCATE}", {"command": command, "TMPDIR": box.home, missing: 1}
    refusal = box.run(script, status=2, **settings)
    assert "--unprotected" in refusal.stderr
    assert not (box.home / "file").exists()
    box.run(script, "--unprotected", **settings)
    assert (box.home / "file").read_text() == "new\n"


@only_in("this user")
@pytest.mark.parametrize("push", [pytest.param([], marks=pytest.mark.thorough), ["push"]], ids=["", "pushed"])
def test_a_trainer_that_keeps_one_checkpoint_deletes_none(box, push):
    (box.home / "output/checkpoint-5000").mkdir(parents=True)
    (box.home / "output/checkpoint-5000/model.safetensors").write_bytes(b"a week of training")
    before = contents(box.home / "output")
    command = [ONE_PYTHON, PROGRAMS / "workloads.py", "saving", *push]
    result = memtrace("fit", "--gpu", "a10", "-o", "run", "--", *command, cwd=box.home, HF_HUB_OFFLINE=1)
    assert '"seen": ["checkpoint-2"]' in result.stdout
    assert ("skipped the hub's create_repo" in result.stderr) == bool(push)
    assert contents(box.home / "output") == before
