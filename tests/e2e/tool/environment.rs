//! What a tool finds around it: shared memory, its own sockets, its Python, variables and GPUs.

use std::os::unix::net::UnixListener;

use crate::rig::*;

const PARALLEL: &str = "
import multiprocessing as mp, os
from multiprocessing import shared_memory

def fill(name):
    block = shared_memory.SharedMemory(name)
    block.buf[:2] = b'ok'
    block.close()

if __name__ == '__main__':
    for method in mp.get_all_start_methods():
        context = mp.get_context(method)
        with context.Pool(2) as pool, context.Manager() as manager:
            block, shared = shared_memory.SharedMemory(create=True, size=2), manager.list([context.Value('i', 7).value])
            pool.apply(fill, [block.name])
            print(method, pool.map(abs, [-1, -2]), bytes(block.buf).decode(), shared[0], os.environ['GREETING'])
            block.unlink()
";

async fn with_python() -> (Farm, Process) {
    let farm = Farm::start().await;
    let worker = farm
        .worker(&format!(
            "--tools python={},bash=bash",
            installed("python3").display()
        ))
        .await;
    (farm, worker)
}

#[tokio::test]
async fn multiprocessing_works_in_every_way_that_python_has_and_in_a_benchmarks_later_runs() {
    let (farm, _worker) = with_python().await;
    farm.write("job.py", PARALLEL);
    let line =
        "tool python --input job.py --env GREETING=a=b --benchmark parallel --repeats 1 -- job.py";
    let log = farm.run(line).await.ok().stderr;
    for method in ["fork", "spawn", "forkserver"] {
        assert_eq!(
            log.matches(&format!("{method} [1, 2] ok 7 a=b")).count(),
            2,
            "{log}"
        );
    }
}

#[tokio::test]
async fn a_tool_that_handles_many_signals_makes_and_removes_its_files() {
    let (farm, _worker) = with_python().await;
    let script = "
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for _ in range(5000):
    os.mkdir('folder')
    os.rmdir('folder')
    open('file', 'w').close()
    os.remove('file')
signal.setitimer(signal.ITIMER_REAL, 0)
";
    farm.write("job.py", script);
    farm.run("tool python --input job.py -- job.py").await.ok();
}

#[tokio::test]
async fn shared_memory_and_sockets_are_the_jobs_own() {
    let (farm, _worker) = with_python().await;
    let theirs = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let (name, socket) = (theirs.path().display(), farm.path("socket"));
    let _listener = UnixListener::bind(&socket).unwrap();
    let script = format!(
        "
import os, socket
def fails(error, call, *arguments):
    try:
        call(*arguments)
    except error:
        return
    raise SystemExit(f'{{call}} {{arguments}} worked')
fails(FileNotFoundError, open, '{name}')
fails(FileNotFoundError, os.unlink, '{name}')
fails(FileNotFoundError, open, '{name}.mine')
fails(PermissionError, os.listdir, '/dev/shm')
open('{name}.mine', 'w').write('left behind')
os.mkdir(os.environ['TMPDIR'] + '/made')
assert os.listdir(os.environ['TMPDIR']) == ['made'] and not os.path.islink(os.environ['TMPDIR'])
os.symlink({socket:?}, 'link')
for address in [{socket:?}, 'link', '\\0abstract']:
    fails(PermissionError, socket.socket(socket.AF_UNIX).connect, address)
for address in [{socket:?} + '2', '\\0abstract']:
    fails(PermissionError, socket.socket(socket.AF_UNIX).bind, address)
fails(PermissionError, socket.socket)
"
    );
    farm.write("job.py", script);
    for _ in 0..2 {
        farm.run("tool python --input job.py -- job.py").await.ok();
    }
    assert!(theirs.path().exists() && !std::fs::exists(format!("{name}.mine")).unwrap());
}

#[tokio::test]
async fn a_tool_in_a_venv_starts_and_a_path_that_it_is_denied_is_named() {
    let farm = Farm::start().await;
    farm.python(
        "
import os, pathlib, venv
for name, links in [('linked', True), ('copied', False)]:
    venv.create(name, symlinks=links)
    packages = next(pathlib.Path(name).glob('lib/*/site-packages'))
    (packages / 'mine.py').write_text('''
import subprocess, sys
if sys.argv[1] != '--version':
    subprocess.run(['python', '-c', 'import encodings, sys; print(sys.prefix)'], check=True)
    try:
        [open(path) for path in sys.argv[2:]]
    except OSError:
        sys.exit('something went wrong')
''')
    script = pathlib.Path(name, 'bin/export')
    script.write_text(f'#!{os.getcwd()}/{name}/bin/python\\nimport mine\\n')
    script.chmod(0o755)
os.symlink(os.path.abspath('copied/bin/export'), 'export')",
    );
    let secret = farm.write("linked/secret.txt", "").display().to_string();
    let _worker = farm
        .worker("--tools linked=./linked/bin/export,copied=./export,bash=bash")
        .await;
    for name in ["linked", "copied"] {
        let log = farm.run(&format!("tool {name} -- run")).await.ok().stderr;
        assert_contains(log, &format!("{}\n", farm.path(name).display()));
    }
    let denied = farm.run(&format!("tool linked -- run {secret}")).await;
    denied.fails(
        1,
        &[
            "something went wrong",
            &format!("denied {secret};"),
            "--tool-reads",
        ],
    );
    farm.write("quiet.sh", format!("cp {secret} out; true"));
    let quiet = farm.run("tool bash --input quiet.sh --output out -- quiet.sh");
    (quiet.await).fails(1, &["did not leave out", &format!("denied {secret};")]);
}

#[tokio::test]
async fn only_a_worker_that_allows_it_gives_a_tool_its_gpu() {
    let farm = Farm::start().await;
    // A plain file stands in for the device, in a mount namespace of the worker's own.
    farm.write("dev/nvidia0", "");
    let mounts = "for it in null zero urandom; do touch dev/$it && mount --bind /dev/$it dev/$it; done; mount --rbind dev /dev";
    let kiln = env!("CARGO_BIN_EXE_kiln");
    let mut workers = Vec::new();
    for (gpu, flag) in [("yes", "--tool-gpus"), ("no", "")] {
        let mut command = farm.command_of(&installed("unshare"), "--map-root-user --mount sh -c");
        command.arg(format!(
            "{mounts} && exec {kiln} worker --tools bash=bash --labels gpu={gpu} {flag}"
        ));
        workers.push(Process::spawn(command.env("CUDA_VISIBLE_DEVICES", "3")));
        workers.last_mut().unwrap().says("ready for jobs").await;
    }
    let as_cuda_does = "head -1 /proc/self/maps && (echo cuda > /proc/self/task/$BASHPID/comm)";
    farm.write("job.sh", format!("echo device $CUDA_VISIBLE_DEVICES > /dev/nvidia0 && {as_cuda_does} && ! cat /proc/self/../$PPID/cmdline"));
    let line = "tool bash --input job.sh --require-label";
    farm.run(&format!("{line} gpu=yes -- job.sh")).await.ok();
    assert_eq!(farm.read("dev/nvidia0"), "device 3\n");
    farm.run(&format!("{line} gpu=no -- job.sh"))
        .await
        .fails(1, &["denied /dev/nvidia0 (to write)"]);
}
