store_needs = [kernels_dep, dependency('libargon2')]
store_dep = declare_dependency(
  link_with: static_library('store',
    'content.c', 'entry.c', 'guise.c', 'keyfile.c', 'keys.c', 'lock.c', 'pages.c', 'record.c',
    'seal.c', 'table.c', 'table_file.c', 'volume.c',
    dependencies: store_needs),
  dependencies: store_needs)
