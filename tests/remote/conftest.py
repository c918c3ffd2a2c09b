"""Starts the system's OpenSSH server and Slurm, with keys of their own. It takes root.

They live on the loopback of a network namespace that this process makes, so no other host can reach
them, or be reached.
"""

import contextlib
import ctypes
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import harness
import pytest
from processes import wait_until

NEW_UTS, NEW_NET = 0x04000000, 0x40000000
SSH_PORT = 2222


@pytest.fixture(scope="session")
def network():
    if ctypes.CDLL(None, use_errno=True).unshare(NEW_UTS | NEW_NET) != 0:
        pytest.fail(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
    socket.sethostname("localhost")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Slurm resolves no name on a machine whose only address is 127.0.0.1.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)


@contextlib.contextmanager
def server(log, *command, mounts=(), env=None):
    """`mounts` are the arguments of each `mount` that only this server and its children see."""
    steps = [" ".join(["mount", *(f"'{word}'" for word in words)]) for words in mounts]
    script = " && ".join([*steps, 'exec "$@"'])
    with log.open("w") as output:
        process = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, "sh", *map(str, command)],
            stdout=output,
            stderr=output,
            env=os.environ | (env or {}),
        )
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def listens(process, port, log):
    assert process.poll() is None, log.read_text()
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def host(network, tmp_path_factory):
    """A host that sees neither this Opscope, nor its libraries, nor the files in `desk`."""
    root, desk = tmp_path_factory.mktemp("host"), tmp_path_factory.mktemp("desk")
    for key in ("host_key", "user_key"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / key], check=True
        )
    (root / "known_hosts").write_text(f"board {(root / 'host_key.pub').read_text()}")
    (root / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{SSH_PORT}\nHostKey {root}/host_key\nPidFile none\n"
        f"AuthorizedKeysFile {root}/user_key.pub\nStrictModes no\nPasswordAuthentication no\n"
        f"SetEnv XDG_CACHE_HOME={root}/cache\n"
    )
    (root / "ssh_config").write_text(
        f"Host board\nHostName 127.0.0.1\nPort {SSH_PORT}\nHostKeyAlias board\nBatchMode yes\n"
        f"IdentityFile {root}/user_key\nIdentityAgent none\nUserKnownHostsFile {root}/known_hosts\n"
    )
    listed = subprocess.check_output(["ldd", harness.OPSCOPE], text=True)
    folders = {Path(path).resolve().parent for path in re.findall(r"=> (/\S+)", listed)}
    hidden = [desk, harness.OPSCOPE.parent, *(f for f in folders if not f.is_relative_to("/usr"))]
    Path("/run/sshd").mkdir(exist_ok=True)
    command = ("/usr/sbin/sshd", "-D", "-e", "-f", root / "sshd_config")
    mounts = [("-t", "tmpfs", "hidden", folder) for folder in hidden]
    with server(root / "log", *command, mounts=mounts) as sshd:
        wait_until(lambda: listens(sshd, SSH_PORT, root / "log"))
        env = {"OPSCOPE_SSH": f"ssh -F {root}/ssh_config"}
        yield SimpleNamespace(env=env, pid=sshd.pid, cache=root / "cache/opscope/remote", desk=desk)


SLURM_CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={root}/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={root}/state
SlurmctldPidFile={root}/controller.pid
SlurmdPidFile={root}/%n.pid
SlurmdSpoolDir={root}/%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
ReturnToService=2
KillWait=5
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port=6821 CPUs=2
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port=6822 CPUs=2
PartitionName=both Nodes=one,two Default=YES
PartitionName=first Nodes=one
"""


@pytest.fixture(scope="session")
def cluster(network):
    """Two nodes, of which the second gives its processor another name."""
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as servers:
        root = Path(name)
        root.chmod(0o755)
        (root / "slurm.conf").write_text(SLURM_CONFIGURATION.format(root=root))
        (root / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (root / "cpuinfo").write_text("model name : Second\n" + Path("/proc/cpuinfo").read_text())
        (root / "munge.key").touch(0o600)
        (root / "munge.key").write_bytes(os.urandom(128))
        env = {"SLURM_CONF": str(root / "slurm.conf")}

        files = [f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge = ("/usr/sbin/munged", "-F", "--force", f"--socket={root}/munge.socket", *files)
        servers.enter_context(server(root / "munge.log", *munge))
        wait_until((root / "munge.socket").exists)
        for log, port, command, mounts in (
            ("controller", 6817, ["slurmctld"], []),
            ("one", 6821, ["slurmd", "-N", "one"], []),
            ("two", 6822, ["slurmd", "-N", "two"], [("--bind", root / "cpuinfo", "/proc/cpuinfo")]),
        ):
            path, words = root / f"{log}.log", (f"/usr/sbin/{command[0]}", "-D", *command[1:])
            process = servers.enter_context(server(path, *words, mounts=mounts, env=env))
            wait_until(lambda known=(process, port, path): listens(*known))

        def slurm(*words):
            return subprocess.check_output(words, env=os.environ | env, text=True).strip()

        wait_until(lambda: slurm("sinfo", "-h", "-p", "both", "-o", "%D %T") == "2 idle")
        yield SimpleNamespace(env=env, slurm=slurm)
        slurm("scancel", "--user=root")
        wait_until(lambda: not slurm("squeue", "-h"))
