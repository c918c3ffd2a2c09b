# What `cmake --install` puts under a prefix. The programs find each other and the CUDA library by
# their own place, so the folders are fixed, and the whole prefix can be moved.

# Libraries in the prefix come first, and then those that the build used. A path that CMake changed
# on installing would be padded with empty entries until then, and those mean the current folder.
function(opscope_install_binary target folder)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib"
                                               INSTALL_RPATH_USE_LINK_PATH ON
                                               BUILD_WITH_INSTALL_RPATH ON)
    install(TARGETS ${target} DESTINATION ${folder})
endfunction()

opscope_install_binary(opscope bin)
if(TARGET opscope-cuda)
    opscope_install_binary(opscope-cuda lib)
endif()
if(OPSCOPE_GUI)
    opscope_install_binary(opscope-gui bin)
    install(FILES resources/desktop/opscope.desktop DESTINATION share/applications)
    install(FILES resources/desktop/opscope.xml DESTINATION share/mime/packages)
    install(FILES resources/icons/opscope.svg DESTINATION share/icons/hicolor/scalable/apps)
endif()

# The program holds these too. The copies are there to be read and adapted.
install(DIRECTORY resources/studies resources/workers DESTINATION share/opscope
        PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/opscope)
install(DIRECTORY docs DESTINATION share/doc/opscope)

function(opscope_install_reference form folder name)
    set(file ${PROJECT_BINARY_DIR}/reference.${form})
    install(CODE "execute_process(COMMAND [[$<TARGET_FILE:opscope>]] reference ${form}
                                  OUTPUT_FILE [[${file}]] COMMAND_ERROR_IS_FATAL ANY)")
    install(FILES ${file} DESTINATION ${folder} RENAME ${name})
endfunction()

opscope_install_reference(man share/man/man1 opscope.1)
opscope_install_reference(bash share/bash-completion/completions opscope)
opscope_install_reference(zsh share/zsh/vendor-completions _opscope)
opscope_install_reference(fish share/fish/vendor_completions.d opscope.fish)
