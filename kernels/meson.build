# Not every build of xxHash has the functions that pick a vector unit at run time.
xxhash_args = []
if cc.links('#include <xxh_x86dispatch.h>\nint main(void) { return !XXH3_64bits("", 0); }',
            dependencies: xxhash, name: 'xxHash run-time dispatch')
  xxhash_args += '-DHAVE_XXH_DISPATCH'
endif

# BLAKE3's lanes are built once for each width of vector, and picked at run time.
lane_options = {'4': []}
if host_machine.cpu_family() == 'x86_64'
  lane_options += {'8': ['-mavx2'], '16': ['-mavx512f']}
endif
blake3_lanes = []
foreach lanes, options : lane_options
  blake3_lanes += static_library('blake3_' + lanes, 'cpu/blake3_lanes.c',
    c_args: ['-DLANES=' + lanes] + options, dependencies: base_dep)
endforeach

# Everything but an implementation of device.h.
kernels_dep = declare_dependency(
  link_with: static_library('kernels',
    'batch.c', 'cpu/blake3.c', 'cpu/crc.c', 'cpu/openssl.c', 'cpu/xxh3.c', 'device_error.c',
    'digest.c', 'erasure.c', 'gcm.c', 'self_test.c', 'sort.c',
    link_whole: blake3_lanes, c_args: xxhash_args,
    dependencies: [base_dep, crypto, isal, xxhash]),
  dependencies: [base_dep, crypto, isal, xxhash])

# With a working toolkit, cuda/ replaces these three.
have_cuda = false
cuda_dep = declare_dependency()
device_sources = files('device_none.c')

cuda_option = get_option('cuda')
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: cuda_option)
if nvcc.found()
  subdir('cuda')
endif

# Linked whole, because the self test in the library above calls into it.
device_dep = declare_dependency(
  link_whole: static_library('device', device_sources, dependencies: [kernels_dep, cuda_dep]),
  dependencies: [kernels_dep, cuda_dep])
