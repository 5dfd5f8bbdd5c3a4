subdir('unit')
subdir('fuzz')

# The program with a GPU that can be told to delay and to fail.
executable('sumfs-fake-gpu', dependencies: [cli_dep, fake_device_dep])
