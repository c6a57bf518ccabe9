#!/bin/sh
# Makes FOLDER/python: Debian's Python for 64-bit ARM under qemu-user, with fedgrav's dependencies.
# It needs the packages qemu-user and mmdebstrap, and uv on the PATH. Run it in the checkout.
#   make_python.sh FOLDER
set -eu
folder=$(realpath -m "$1")
rm -rf "$folder"
mkdir -p "$folder"
mmdebstrap --quiet --arch=arm64 --variant=extract --include=python3.11,libstdc++6,libgomp1 \
    bookworm "$folder/root"
uv pip install --quiet --python-version 3.11 --python-platform aarch64-manylinux_2_36 \
    --only-binary :all: --target "$folder/packages" --requirements pyproject.toml pytest hypothesis
python -m compileall -q "$folder/packages" >/dev/null || true # it is far slower under emulation

# The processor of a Raspberry Pi 4. LLVM would read the host's from /proc/cpuinfo. With -0
# this script is sys.executable, so that the tests can start further interpreters.
cat >"$folder/python" <<END
#!/bin/sh
export PYTHONPATH="$PWD:$folder/packages" NUMBA_CACHE_DIR="$folder/kernels"
export NUMBA_CPU_NAME=cortex-a72 NUMBA_CPU_FEATURES=+neon
export PYTHONHOME="$folder/root/usr"
exec qemu-aarch64 -cpu cortex-a72 -L "$folder/root" -0 "$folder/python" \\
    "$folder/root/usr/bin/python3.11" "\$@"
END
chmod +x "$folder/python"
