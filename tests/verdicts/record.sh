#!/bin/sh
# Runs this folder's kernels on an H100, and writes the two .h100.txt files that the tests compare the emulator with.
set -eu
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

for file in kernels instructions; do
  echo "int main(int, char** words) { attention(0, 0, 0, 0, 0, atoi(words[1]), 0, 0, 0); }" |
    cat $file.cu - >"$work/$file.cu"
  nvcc -std=c++20 -w -gencode=arch=compute_90a,code=sm_90a -I../../common "$work/$file.cu" -o "$work/$file" &
done
wait
"$work/instructions" 1 >instructions.h100.txt

# A row is the case, its result, and the tools that report an error or a hazard.
row='row=$(timeout 10 "$0/kernels" "$1") || row="${row}hang"
for tool in memcheck racecheck synccheck; do
  timeout 10 compute-sanitizer --tool $tool "$0/kernels" "$1" | grep -Eq "SUMMARY: [1-9]" && row="$row $tool"
done
echo "$1 $row"'
seq "$(grep -Ec '^(CASE|LAUNCH)\(' kernels.cu)" | xargs -n 1 -P 16 sh -c "$row" "$work" | sort -n | cut -d ' ' -f 2- >kernels.h100.txt
