scrub_needs = [catalog_dep, control_dep, manifest_dep, dependency('libutf8proc')]
scrub_dep = declare_dependency(
  link_with: static_library('scrub',
    'boundary.c', 'context.c', 'doubts.c', 'file.c', 'filter.c', 'gc.c', 'interrupt.c', 'listed.c',
    'lookalike.c', 'name_forms.c', 'name_map.c', 'name_search.c', 'names.c', 'pool.c', 'repair.c',
    'resolve.c', 'results.c', 'scrub.c', 'size_estimate.c', 'spelling.c', 'subtree.c', 'target.c',
    'visit.c', 'walk.c', 'worker.c',
    dependencies: scrub_needs),
  dependencies: scrub_needs)
