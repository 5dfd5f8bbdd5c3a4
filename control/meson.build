control_dep = declare_dependency(
  link_with: static_library('control',
    'catalog_access.c', 'client.c', 'codec.c', dependencies: cache_dep),
  dependencies: cache_dep)
