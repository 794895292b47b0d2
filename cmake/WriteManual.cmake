# Has the executable `ridge` write its man pages and completions into `manual`, as they lie below share/.
file(REMOVE_RECURSE ${manual})
execute_process(COMMAND ${ridge} man -o ${manual}/man/man1 ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
foreach(script bash-completion/completions/ridge zsh/site-functions/_ridge fish/vendor_completions.d/ridge.fish)
  string(REGEX MATCH "^[a-z]+" shell ${script})
  execute_process(COMMAND ${ridge} completions ${shell} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  file(WRITE ${manual}/${script} "${text}")
endforeach()
