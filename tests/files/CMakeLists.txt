add_executable(files_test damage_test.cpp read_test.cpp write_test.cpp)
flashladder_compile_as_one(files_test)
target_link_libraries(files_test PRIVATE flashladder_files GTest::gtest_main)
add_test(NAME files.unit COMMAND files_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_executable(files_echo echo.cpp)
target_link_libraries(files_echo PRIVATE flashladder_files)
if(TARGET libzip::zip)  # its inputs are .npz files
  flashladder_python_test(files.read_back read_back.py $<TARGET_FILE:files_echo>)
endif()
