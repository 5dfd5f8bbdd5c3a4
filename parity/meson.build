parity_dep = declare_dependency(
  link_with: static_library('parity',
    'checks.c', 'column_sums.c', 'decoder.c', 'encoder.c', 'file.c', 'geometry.c', 'header.c',
    'keyless.c', 'solver.c',
    dependencies: batch_dep),
  dependencies: batch_dep)
