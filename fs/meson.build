fs_needs = [scrub_dep, dependency('fuse3', version: '>=3.14')]
fs_dep = declare_dependency(
  link_with: static_library('fs',
    'caller.c', 'capture.c', 'computed.c', 'data.c', 'directory.c', 'handle.c', 'ioctl.c',
    'metadata.c', 'naming.c', 'node.c', 'point.c', 'session.c', 'wire.c', 'xattr.c',
    dependencies: fs_needs),
  dependencies: fs_needs)
