scrub_dep = declare_dependency(
  link_with: static_library('scrub',
    'census.c', 'checklist.c', 'filter.c', 'findings.c', 'inspector.c', 'interrupt.c', 'manifest.c',
    'names.c', 'place.c', 'repair.c', 'shatag.c', 'site.c', 'subject.c', 'survey.c', 'sweep.c',
    'walk.c',
    dependencies: cache_dep),
  dependencies: cache_dep)
