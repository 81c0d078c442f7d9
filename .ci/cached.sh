#!/usr/bin/env bash
# cached.sh COMMAND...  runs a slow tool that ccache does not know, or prints what it printed when it last succeeded.
# The key is the command, the contents of the files that it names, and $CI_ALSO_READS, all without the checkout's path.
set -euo pipefail

describe() {
  echo "$* ${CI_ALSO_READS-}"
  for word in "$(command -v "$1")" "${@:2}"; do [[ ! -f $word ]] || cat "$word"; done
}

output=$CI_CACHE/outputs/$(describe "$@" | sed "s|$CCACHE_BASEDIR||g" | sha256sum | cut -c-64).gz
if [[ ! -f $output ]]; then
  "$@" | gzip --fast >"$output.$$" || { zcat "$output.$$" && exit 1; }
  mv "$output.$$" "$output"
fi
touch "$output"
zcat "$output"
