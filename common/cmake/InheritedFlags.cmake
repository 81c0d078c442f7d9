# A parent project, or CUDAFLAGS and CXXFLAGS, can set flags that would make the kernels wrong or slow. Fast maths, for
# example, turns the smallest scale into 0, and 0 · −inf is NaN. Such flags are taken out for this project's folders
# alone. All others stay, because some of them must agree between the code that is linked together.

# Takes what matches the caller's `flag` out of a variable. It may stand in a string, a list, a generator expression or
# the commas of -Xcompiler, so a harmless flag takes its place.
function(_flashladder_drop variable)
  set(text " ${${variable}} ")
  while(text MATCHES "^(.*[ ;:,=\"])${flag}([ ;>,\"].*)$")
    set(text "${CMAKE_MATCH_1}-DFLASHLADDER_DROPPED_FLAG${CMAKE_MATCH_4}")
  endwhile()
  string(STRIP "${text}" ${variable})
  return(PROPAGATE ${variable})
endfunction()

function(flashladder_drop_inherited_flags)
  set(switches use_fast_math ffast-math Ofast ffinite-math-only funsafe-math-optimizations fassociative-math
               freciprocal-math fno-signed-zeros fno-honor-nans fno-honor-infinities)
  set(settings ftz prec-div prec-sqrt fmad)  # these take a value
  if(NOT PROJECT_IS_TOP_LEVEL)  # these change only the speed, so someone who works on the kernels may want them
    list(APPEND switches G device-debug)
    list(APPEND settings maxrregcount rdc relocatable-device-code Xptxas ptxas-options Ofast-compile Ofc)
    set(CMAKE_CUDA_SEPARABLE_COMPILATION OFF PARENT_SCOPE)
  endif()
  list(JOIN switches "|" switches)
  list(JOIN settings "|" settings)

  set(flag "--?((${settings})[= ;][^ ;>]+|${switches})")

  string(TOUPPER "${CMAKE_BUILD_TYPE};${CMAKE_CONFIGURATION_TYPES}" configurations)
  list(TRANSFORM configurations PREPEND _)
  foreach(suffix IN LISTS configurations ITEMS "")
    foreach(variable IN ITEMS CMAKE_CUDA_FLAGS${suffix} CMAKE_CXX_FLAGS${suffix})
      _flashladder_drop(${variable})
      set(${variable} "${${variable}}" PARENT_SCOPE)
    endforeach()
  endforeach()

  get_directory_property(options COMPILE_OPTIONS)
  _flashladder_drop(options)
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
endfunction()
