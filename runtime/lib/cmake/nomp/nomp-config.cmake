get_filename_component(nomp_INSTALL_DIR "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET nomp::nomp)
  add_library(nomp::nomp SHARED IMPORTED)
  set_target_properties(nomp::nomp PROPERTIES
    IMPORTED_LOCATION "${nomp_INSTALL_DIR}/lib/libnomp.so"
    IMPORTED_SONAME libnomp.so
    INTERFACE_INCLUDE_DIRECTORIES "${nomp_INSTALL_DIR}/include")
endif()
