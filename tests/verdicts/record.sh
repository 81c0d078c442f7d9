#!/bin/sh
# Runs this folder's kernels on an H100, and writes the two .h100.txt files that the tests compare the emulator with.
set -eu
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# The program runs the cases from a given one on, until one faults or hangs.
for file in kernels instructions; do
  cat $file.cu - >"$work/$file.cu" <<'END'
#include <unistd.h>
int main(int, char** words) {
  cudaFree(nullptr);
  for (int number = atoi(words[1]); number <= atoi(words[2]); ++number) {
    alarm(3);
    attention(nullptr, nullptr, nullptr, nullptr, 0, number, 0, 0, false);
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  }
}
END
  nvcc -std=c++20 -w -gencode=arch=compute_90a,code=sm_90a -I../../common "$work/$file.cu" -o "$work/$file" &
done
wait
"$work/instructions" 1 1 >instructions.h100.txt &

# run_all NAME [COMMAND...] writes a row for each case to $work/NAME.
cases=$(grep -Ec '^(CASE|LAUNCH)\(' kernels.cu)
run_all() {
  rows=$work/$1
  shift
  : >"$rows"
  while first=$(($(wc -l <"$rows") + 1)) && [ $first -le "$cases" ]; do
    "$@" "$work/kernels" $first "$cases" >>"$rows" || true
    [ -z "$(tail -c 1 "$rows")" ] || echo hang >>"$rows"
    [ "$(wc -l <"$rows")" -ge $first ] || exit 1
  done
}

tools="memcheck racecheck synccheck"
run_all results &
for tool in $tools; do
  run_all "$tool" compute-sanitizer --tool "$tool" --print-limit 0 --show-backtrace no --log-file "$work/$tool.%p.log" &
done
wait

# A row is the case, its result, and the tools that report its kernel.
while read -r name result; do
  for tool in $tools; do
    if grep -qw "$name" "$work/$tool".*.log; then result="$result $tool"; fi
  done
  echo "$name $result"
done <"$work/results" >kernels.h100.txt
