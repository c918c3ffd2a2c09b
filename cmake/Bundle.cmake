# Copies what an installation needs of a conda-forge environment into it.
# One without bin/opscope-gui gets nothing of Qt.
# usage: cmake -DPREFIX=INSTALLATION -DENVIRONMENT=FOLDER -P Bundle.cmake
cmake_minimum_required(VERSION 3.25...4.0)

set(plugins platforms/libqoffscreen.so platforms/libqxcb.so platforms/libqwayland.so
    wayland-shell-integration/libxdg-shell.so wayland-decoration-client/libbradient.so
    platforminputcontexts/libcomposeplatforminputcontextplugin.so
    platformthemes/libqxdgdesktopportal.so iconengines/libqsvgicon.so imageformats/libqsvg.so)
list(TRANSFORM plugins PREPEND ${ENVIRONMENT}/lib/qt6/plugins/)
file(GLOB programs ${PREFIX}/bin/*)
if(NOT EXISTS ${PREFIX}/bin/opscope-gui)
    set(plugins "")
endif()

# CMake refuses a dependency that is named by its path. The script `package` renames those.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} MODULES ${plugins} PRE_EXCLUDE_REGEXES "^/"
     RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX twice)
foreach(name IN LISTS twice_FILENAMES)  # one file, reached by several spellings of its folder
    list(APPEND libraries ${twice_${name}})
endforeach()

# The environment's libraries look for each other by relative paths, so each keeps its place.
foreach(file IN LISTS libraries plugins)
    cmake_path(NORMAL_PATH file)
    cmake_path(IS_PREFIX ENVIRONMENT ${file} is_bundled)
    if(is_bundled)
        cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${ENVIRONMENT} OUTPUT_VARIABLE place)
        cmake_path(GET place PARENT_PATH folder)
        file(MAKE_DIRECTORY ${PREFIX}/${folder})
        file(COPY_FILE ${file} ${PREFIX}/${place})
    endif()
endforeach()
foreach(program IN LISTS programs)
    file(RPATH_SET FILE ${program} NEW_RPATH "$ORIGIN/../lib")
endforeach()
if(EXISTS ${PREFIX}/lib/libopscope-cuda.so)
    # CUDA's own libraries are looked for as it loads.
    file(RPATH_SET FILE ${PREFIX}/lib/libopscope-cuda.so NEW_RPATH "$ORIGIN")
endif()

set(fonts "")
if(plugins)
    set(desktop ${CMAKE_CURRENT_LIST_DIR}/../resources/desktop)
    file(WRITE ${PREFIX}/bin/qt.conf "[Paths]\nPlugins = ../lib/qt6/plugins\n")
    file(COPY ${desktop}/fonts.conf DESTINATION ${PREFIX}/share/opscope)
    file(COPY ${ENVIRONMENT}/fonts/DejaVuSans.ttf DESTINATION ${PREFIX}/share/opscope/fonts)
    file(RENAME ${PREFIX}/bin/opscope-gui ${PREFIX}/bin/opscope-gui.bin)
    file(COPY_FILE ${desktop}/launcher ${PREFIX}/bin/opscope-gui)
    set(fonts fonts/DejaVuSans.ttf)
endif()

# Whoever passes the archive on must know whose work is in it.
file(GLOB records ${ENVIRONMENT}/conda-meta/*.json)
file(GLOB bundled RELATIVE ${PREFIX} ${PREFIX}/lib/*.so*)
set(notice "Libraries in this archive, from conda-forge, with their versions and licences:\n\n")
foreach(record IN LISTS records)
    file(READ ${record} text)
    foreach(place IN LISTS bundled fonts)
        string(FIND "${text}" "\"${place}\"" at)
        if(at GREATER -1)
            foreach(key name version license)
                string(JSON ${key} GET "${text}" ${key})
            endforeach()
            string(APPEND notice "${name} ${version}: ${license}\n")
            break()
        endif()
    endforeach()
endforeach()
file(WRITE ${PREFIX}/share/doc/opscope/libraries.txt "${notice}")
