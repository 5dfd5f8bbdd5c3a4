# Not every build of xxHash has the functions that pick a vector unit at run time.
xxhash_args = []
if cc.links('#include <xxh_x86dispatch.h>\nint main(void) { return !XXH3_64bits("", 0); }',
            dependencies: xxhash, name: 'xxHash run-time dispatch')
  xxhash_args += '-DHAVE_XXH_DISPATCH'
endif

# Everything but an implementation of device.h.
kernels_dep = declare_dependency(
  link_with: static_library('kernels',
    'batch.c', 'device_error.c', 'digest.c', 'gcm.c', 'self_test.c',
    c_args: xxhash_args, dependencies: [base_dep, crypto, xxhash]),
  dependencies: [base_dep, crypto, xxhash])

have_cuda = false

# Linked whole, because the self test in the library above calls into it.
device_dep = declare_dependency(
  link_whole: static_library('device', 'device_none.c', dependencies: kernels_dep),
  dependencies: kernels_dep)
