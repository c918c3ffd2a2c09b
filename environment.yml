# The conda-forge dependencies. `./dev` installs them, once for each version of this file.
name: opscope
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=14
  - cmake=4
  - ninja=1
  - ccache=4
  - pkg-config
  - onednn=3.13=omp*
  - openblas-ilp64=0.3.31
  - libopenblas-ilp64=0.3.31=*openmp*
  - libhwy=1.4
  - libprotobuf=7.35
  - qt6-main=6.12
  - libgl-devel
  - graphviz=14
  - sqlitecpp=3.3
  - libsqlite=3
  - nlohmann_json=3.12
  - libzip=1
  - re2=2025.11
  - libhwloc=2
  - libutf8proc=2
  - xxhash=0.8
  - rapidjson=1.1
  - zlib=1
  - cli11=2.7
  - fmt=12
  - libboost-headers=1.91
  - gtest=1.17
  - benchmark=1.9
