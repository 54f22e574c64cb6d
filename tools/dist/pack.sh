#!/bin/bash
# Usage: pack.sh FOLDER TARBALL PROGRAM ENGINE 'SHIM CORE' 'DEVICE CUDA' IMAGE TASKS FILE...
# ENGINE, CUDA, IMAGE and TASKS are each a list of archives.
set -euo pipefail
top=$1 tarball=$2 program=$3 engine=$4 image=$7 tasks=$8
read -r shim core <<<"$5"
read -r device cuda <<<"$6"
shift 8
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$top"/{bin,include,lib/{pkgconfig,cmake/pipit},share/doc/pipit}
version=$(sed -n 's/^#define PIPIT_VERSION "\(.*\)"/\1/p' "$@")
system=(-lstdc++ -lm -ldl -lrt -lpthread)

# library NAME ARCHIVES PRIVATE_ARCHIVES [LINK_OPTION...]: both forms of a library, from one object
# in which only the pipit_ symbols of ARCHIVES stay global. So nothing in it clashes with an
# application's own names, or with its own CUDA runtime.
library() {
  local name=$1 object=$work/$1.o archives private roots
  read -ra archives <<<"$2"
  read -ra private <<<"$3"
  shift 3
  nm -gj --defined-only "${archives[@]}" | grep '^pipit_' >"$work/symbols"
  mapfile -t roots < <(sed 's/^/-u/' "$work/symbols")
  ld -r --force-group-allocation ${private:+--wrap=stdin} -o "$object" "${roots[@]}" \
    -\( "${archives[@]}" "${private[@]}" -\)
  objcopy --strip-debug --keep-global-symbols="$work/symbols" "$object"
  ar rcsD "$top/lib/lib$name.a" "$object"
  echo 'PIPIT_0.1 { global: pipit_*; local: *; };' >"$work/exports"
  # The library stays loaded, since its threads and the CUDA runtime outlive a dlclose().
  gcc -shared -s -o "$top/lib/lib$name.so.0" "$object" "$@" -Wl,--as-needed "${system[@]}" \
    "-Wl,-soname,lib$name.so.0,--version-script=$work/exports,-z,defs,-z,nodelete,-Bsymbolic"
  ln -s "lib$name.so.0" "$top/lib/lib$name.so"
}

library pipit "$engine" ''

# without ARCHIVE PATTERN: the path of a copy that lacks the members which match.
without() {
  local copy members
  copy=$work/$(basename "$1")
  install -m 644 "$1" "$copy"
  mapfile -t members < <(ar t "$1" | grep -E "$2")
  ar d "$copy" "${members[@]}" && echo "$copy"
}

# The other libraries get their own copy of ops/core, which libpipit does not export. To launch its
# kernels, libpipit_image also gets device.h and the CUDA runtime, but uses libpipit's pools.
core=$(without "$core" '^status\.')
device=$(without "$device" '^(pool|tensor)\.')
on_libpipit=(-L"$top/lib" -lpipit "-Wl,-rpath,\$ORIGIN")
library pipit_image "$image" "$shim $core $device $cuda" "${on_libpipit[@]}"
library pipit_tasks "$tasks" "$shim $core" "${on_libpipit[@]}"
install -s "$program" "$top/bin/pipit"
for file in "$@"; do
  name=$(basename "$file" .in)
  case $name in
    *.h) folder=include ;;
    *.pc) folder=lib/pkgconfig ;;
    *.cmake) folder=lib/cmake/pipit ;;
    *) folder=share/doc/pipit ;;
  esac
  sed -e 's|^#include ".*/|#include "|' -e "s/@VERSION@/$version/" -e "s/@SYSTEM@/${system[*]}/" \
    "$file" >"$top/$folder/$name"
done
tar -C "$top" --sort=name --mtime=2000-01-01 --owner=0 --group=0 --mode=u+w,go-w,a+rX \
  --transform="s|^\.|pipit-$version|S" -cf - . | gzip -n >"$tarball"
