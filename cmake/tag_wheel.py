"""Tags a wheel with the oldest glibc that it runs on, which is all that it needs.

auditwheel would count the symbols of the wheel's own libstdc++ as the system's.
usage: tag_wheel.py WHEEL
"""

import platform
import re
import subprocess
import sys
import zipfile

with zipfile.ZipFile(sys.argv[1]) as wheel:
    binaries = (wheel.read(name) for name in wheel.namelist() if re.search("/(bin|lib)/", name))
    newest = max(int(minor) for b in binaries for minor in re.findall(rb"GLIBC_2\.(\d+)", b))
tag = f"--platform-tag=manylinux_2_{newest}_{platform.machine()}"
subprocess.run([sys.executable, "-m", "wheel", "tags", "--remove", tag, sys.argv[1]], check=True)
