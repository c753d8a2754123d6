"""Usage: boot.py DIRECTORY SEED_URL

Runs cloud-init's local and network stages for a machine whose disk is DIRECTORY, as far as they decide which instance it is.
It has only the sources NoCloud and None, since the others probe link-local addresses. It runs no module, so it configures nothing.
Of write_files, it keeps only the files for /etc/cloud/cloud.cfg.d, in DIRECTORY.
"""
import os
import shutil
import sys
import time

from cloudinit import helpers, sources, stages, util

root, seed = os.path.abspath(sys.argv[1]), sys.argv[2]
shutil.rmtree(root + "/run", ignore_errors=True)
os.makedirs(root + "/run")
settings = root + "/cloud.cfg.d"
os.makedirs(settings, exist_ok=True)
time.sleep = lambda seconds: None  # between retries

stages.fetch_base_config = lambda **_: {
    "datasource_list": ["NoCloud", "None"],
    "datasource": {"NoCloud": {"seedfrom": seed, "fs_label": None}},
    "def_log_file": "",
    "system_info": {"distro": "debian"},
    **util.read_conf_d(settings),
}
# cloud-init reads its instance's user-data from the default directory, whatever its configuration says.
init_paths = helpers.Paths.__init__
helpers.Paths.__init__ = lambda paths, _, ds=None: init_paths(paths, {"cloud_dir": root + "/cloud", "run_dir": root + "/run"}, ds)

# The local stage forgets the instance, unless it is told to trust it.
init = stages.Init(ds_deps=[sources.DEP_FILESYSTEM])
init.read_cfg()
init.initialize()
trusted = init.cfg.get("manual_cache_clean") or os.path.exists(init.paths.get_ipath_cur("manual_clean_marker"))
init.purge_cache()
try:
    init.fetch(existing="trust" if trusted else "check")
except sources.DataSourceNotFoundException:
    pass

init = stages.Init(ds_deps=[sources.DEP_FILESYSTEM, sources.DEP_NETWORK])
init.read_cfg()
init.fetch(existing="trust")
instance = init.instancify()
age = "new" if init.is_new_instance() else "known"
init.update()
init.consume_data()
init.setup_datasource()
init.activate_datasource()
for file in init.cfg.get("write_files", []):
    directory, name = os.path.split(file["path"])
    if directory == "/etc/cloud/cloud.cfg.d":
        util.write_file(os.path.join(settings, name), file["content"])
print(instance, age)
