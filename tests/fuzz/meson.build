# Without -Dfuzz=true they are only compiled, so that they are linted and do not rot.
foreach name : ['config', 'control', 'manifest', 'parity', 'record', 'table']
  if get_option('fuzz')
    executable('fuzz-' + name, name + '.c', dependencies: [scrub_dep, device_dep],
      link_args: '-fsanitize=fuzzer')
  else
    static_library('fuzz-' + name, name + '.c', dependencies: scrub_dep)
  endif
endforeach
