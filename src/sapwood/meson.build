# Memory views are compiled once, not into every module, which halves the build.
cython = find_program(meson.get_compiler('cython').cmd_array()[0])
py.extension_module(
  '_shared',
  custom_target(output: '_shared.c', command: [cython, '-3', '--generate-shared', '@OUTPUT@']),
  install: true,
  subdir: 'sapwood',
)

# Each of these packages lists its Cython modules, without their ending, in its own meson.build.
# No two of them may have the same name.
compiled = ['kernels', 'table', 'tree', 'model', 'store', 'splitting', 'incremental']
compiled += ['dynamic', 'unlearning', 'forest']
compiled += ['boosting']
foreach package : compiled
  subdir(package)
  foreach name : extensions
    py.extension_module(
      name,
      package / name + '.pyx',
      cython_args: ['--shared', 'sapwood._shared'],
      dependencies: libm,
      install: true,
      subdir: 'sapwood' / package,
    )
  endforeach
endforeach

# Everything else is installed as it is, but for the caches that Python leaves in a checkout.
find_caches = 'import glob; print(*glob.glob("**/__pycache__", recursive=True))'
install_subdir(
  meson.current_source_dir(),
  install_dir: py.get_install_dir(),
  exclude_directories: run_command(
    py, '-c', 'import os, sys; os.chdir(sys.argv[1]); ' + find_caches, meson.current_source_dir(),
    check: true,
  ).stdout().split(),
)
