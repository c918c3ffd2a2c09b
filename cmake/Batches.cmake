# Compiles a folder's files several at a time. Most of a file's time goes into the library templates
# that it shares with its neighbours, and a batch instantiates and optimises those once.
# So the files of one folder may not give two private things one name.

set(OPSCOPE_BATCH 8 CACHE STRING "The most files in one compilation; 1 suits an editor's index")

# opscope_batches(TARGET FILES file... [ALONE regex] [HOT regex])
# Files that match ALONE are left out of the batches. Folders that match HOT hold loops that are
# timed. The others get less optimisation, which would only lengthen the build.
function(opscope_batches target)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "ALONE;HOT" FILES)
    set(folders "")
    foreach(file IN LISTS arg_FILES)
        cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
        cmake_path(GET name PARENT_PATH folder)
        if(NOT file MATCHES "\\.cpp$")
            target_sources(${target} PRIVATE ${file})
        elseif(OPSCOPE_BATCH EQUAL 1 OR (arg_ALONE AND name MATCHES "${arg_ALONE}"))
            opscope_add_compilation(${target} ${file} ${folder} "${arg_HOT}")
        else()
            list(APPEND folders ${folder})
            list(APPEND in_${folder} ${name})
        endif()
    endforeach()

    list(REMOVE_DUPLICATES folders)
    foreach(folder IN LISTS folders)
        list(LENGTH in_${folder} files)
        math(EXPR batches "(${files} + ${OPSCOPE_BATCH} - 1) / ${OPSCOPE_BATCH}")
        foreach(batch RANGE 1 ${batches})
            math(EXPR first "${files} * (${batch} - 1) / ${batches}")
            math(EXPR count "${files} * ${batch} / ${batches} - ${first}")
            list(SUBLIST in_${folder} ${first} ${count} lines)
            list(TRANSFORM lines REPLACE ".+" "#include \"\\0\"\n")
            string(JOIN "" text ${lines})
            set(source ${PROJECT_BINARY_DIR}/batches/${folder}/${target}_${batch}.cpp)
            file(CONFIGURE OUTPUT ${source} CONTENT "${text}")
            set_source_files_properties(${source} PROPERTIES SKIP_AUTOGEN ON)
            opscope_add_compilation(${target} ${source} ${folder} "${arg_HOT}")
        endforeach()
    endforeach()
    # GCC takes an included file for a header, whose classes must not hold private types.
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
endfunction()

function(opscope_add_compilation target source folder hot)
    target_sources(${target} PRIVATE ${source})
    if(NOT hot OR NOT folder MATCHES "^(${hot})$")
        set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
    endif()
endfunction()
