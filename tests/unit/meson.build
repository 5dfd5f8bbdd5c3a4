fake_device_dep = declare_dependency(
  link_whole: static_library('fake_device', '../fake_device.c', dependencies: kernels_dep),
  link_args: '-Wl,--wrap=batcher_is_cold',
  dependencies: kernels_dep)

unit_dep = declare_dependency(
  link_with: static_library('unit', 'seeded.c', dependencies: kernels_dep),
  dependencies: [kernels_dep, cmocka])

# One set of cases for every way of running a batch. The fake device stands for batch_run_cpu.
device_cases = static_library('device_cases',
  'cipher_cases.c', 'hash_cases.c', 'parity_cases.c', 'test_device.c', dependencies: unit_dep)
fixture_dep = declare_dependency(
  link_with: static_library('fixture', 'oracle.c', 'oracle_combining.c', 'fixture.c', 'group.c',
    dependencies: unit_dep),
  dependencies: unit_dep)
host_device_dep = declare_dependency(sources: 'host_device.c')
devices = {'cpu_batch': fake_device_dep, 'host_kernels': host_device_dep, 'gpu': device_dep}
foreach name, device : devices
  test(name,
    executable('test_' + name, link_whole: device_cases, dependencies: [fixture_dep, device]),
    # CUDA maps memory where AddressSanitizer would keep a gap.
    env: {'ASAN_OPTIONS': 'protect_shadow_gap=0'},
    suite: 'unit', timeout: 120)
endforeach

# The cases that need no fault run on a real GPU too.
test('gpu_batcher',
  executable('test_gpu_batcher', 'test_batcher.c',
    dependencies: [fixture_dep, batch_dep, device_dep]),
  env: {'ASAN_OPTIONS': 'protect_shadow_gap=0'}, suite: 'unit', timeout: 60)

test('gpu_sort',
  executable('test_gpu_sort', 'test_sort.c', dependencies: [unit_dep, batch_dep, device_dep]),
  env: {'ASAN_OPTIONS': 'protect_shadow_gap=0'}, suite: 'unit', timeout: 60)

unit_tests = {
  'arena': [unit_dep, batch_dep],
  'batcher': [fixture_dep, batch_dep, fake_device_dep],
  'compact_record': [unit_dep, store_dep],
  'cpu_kernels': [fixture_dep, fake_device_dep],
  'erasure': [fixture_dep],
  'geometry': [unit_dep, parity_dep],
  'intents': [unit_dep, store_dep],
  'manifest': [unit_dep, scrub_dep],
  'ranges': [unit_dep],
  'record': [unit_dep, store_dep],
  'self_test': [unit_dep],
  'sort': [unit_dep, batch_dep, fake_device_dep],
  # With its own copy of the machine, which asserts in a release build too.
  'state': [unit_dep, store_dep,
    declare_dependency(sources: files('../../cache/state.c'), compile_args: '-UNDEBUG')],
  'table': [unit_dep, store_dep],
}
foreach name, dependencies : unit_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: dependencies),
    suite: 'unit', timeout: 60)
endforeach
