import platform
import subprocess
import sys

import pytest

#: Prints the megabytes that stay after large buffers were freed below one that is still in use.
PROGRAM = """
import psutil
from harness.cli.memory import return_freed_memory
return_freed_memory()
before = psutil.Process().memory_info().rss
bytearray(20 * 2**20)
freed = [bytearray(b"x") * 10 * 2**20 for _ in range(5)]
del freed[:-1]
print((psutil.Process().memory_info().rss - before) // 2**20)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")
def test_freed_buffers_go_back_to_the_system():
    assert int(subprocess.check_output([sys.executable, "-c", PROGRAM])) < 20
