fake_device_dep = declare_dependency(
  link_whole: static_library('fake_device', '../fake_device.c', dependencies: kernels_dep),
  dependencies: kernels_dep)
