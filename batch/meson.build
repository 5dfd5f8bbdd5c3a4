batch_dep = declare_dependency(
  link_with: static_library('batch',
    'arena.c', 'batcher.c', 'cipher.c', 'gpu.c', 'slot.c', 'sorter.c',
    dependencies: store_dep),
  dependencies: store_dep)
