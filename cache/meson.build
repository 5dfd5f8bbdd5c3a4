cache_dep = declare_dependency(
  link_with: static_library('cache',
    'aftermath.c', 'audit.c', 'batcher.c', 'cache.c', 'chunk.c', 'cipher.c', 'commit.c', 'damage.c',
    'gpu.c', 'marks.c', 'mend.c', 'pass.c', 'pool.c', 'query.c', 'read.c', 'slot.c', 'state.c',
    'write.c',
    dependencies: store_dep),
  dependencies: store_dep)
