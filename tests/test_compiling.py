import subprocess
import sys

SCRIPT = """
import sys, numba
from fedgrav import compiling

@numba.njit
def kernel(n):
    return n + 1

compiling.cache_on_disk(kernel)
compiling.announce(lambda _: print("compiled"))
print(kernel(6), "numba.np.linalg" in sys.modules)
assert numba.njit(lambda n: kernel(n))(1) == 2
"""


def test_of_processes_that_start_together_one_compiles_and_the_other_loads_no_compiler(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    both = [subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) for _ in range(2)]
    printed = sorted(process.communicate()[0].decode() for process in both)
    assert printed == ["7 False\ncompiled\n", "compiled\n7 True\n"]
