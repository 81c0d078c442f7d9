# cmake -D SOURCE=<the repository> -D OUTPUT=<a .cpp file> -P WriteCommit.cmake

if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=* WORKING_DIRECTORY ${SOURCE}
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit)
  set(commit unknown)
endif()
file(WRITE ${OUTPUT} "namespace flashladder::cli {\nextern const char* const kCommit = \"${commit}\";\n}\n")
