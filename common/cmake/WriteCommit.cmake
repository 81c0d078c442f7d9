# cmake -D SOURCE=<the repository> -D OUTPUT=<a .cpp file> -P WriteCommit.cmake

if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git rev-parse --short=12 HEAD WORKING_DIRECTORY ${SOURCE}
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  # New results and pages change no program.
  execute_process(COMMAND git status --porcelain --untracked-files=no -- . :!docs :!*.md WORKING_DIRECTORY ${SOURCE}
                  OUTPUT_VARIABLE changes ERROR_QUIET)
endif()
if(NOT commit)
  set(commit unknown)
elseif(changes)
  string(APPEND commit -dirty)
endif()
file(WRITE ${OUTPUT} "namespace flashladder::cli {\nextern const char* const kCommit = \"${commit}\";\n}\n")
