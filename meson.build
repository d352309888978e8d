project(
  'adawhips', 'c', 'cython',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

# Directives are set here because a header comment in _core.pyx does not reach the .pxd files.
checked = get_option('checked').to_string().replace('true', 'True').replace('false', 'False')
py.extension_module(
  '_core',
  'src/adawhips/_core.pyx',
  cython_args: [
    '-Xboundscheck=' + checked,
    '-Xinitializedcheck=' + checked,
    '-Xwraparound=False',
    '-Xcdivision=True',
    '-Xauto_pickle=False',
  ],
  # A fused multiply-add would make rules depend on the CPU, and jamming makes the sweep scalar.
  c_args: cc.get_supported_arguments(
    '-ffp-contract=off', '-fno-math-errno', '-fno-loop-unroll-and-jam',
  ),
  include_directories: 'src/adawhips/_kernels/support',
  dependencies: [
    dependency('openmp', language: 'c', required: get_option('openmp')),
    cc.find_library('m', required: false),
  ],
  install: true,
  subdir: 'adawhips',
)

# install_subdir takes no patterns, and a working tree may hold bytecode and old builds.
leftovers = run_command(
  py, '-c',
  'import glob, sys; [print(*glob.glob(p, root_dir=sys.argv[1], recursive=True)) for p in sys.argv[2:]]',
  meson.project_source_root() / 'src/adawhips', '**/__pycache__', '*.so', '*.pyd',
  check: true,
).stdout().split()
install_subdir(
  'src/adawhips',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels'] + leftovers,
  exclude_files: ['_core.pyx'] + leftovers,
)
