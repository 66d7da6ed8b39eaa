/* Stands in for bpf/ inside every process of a test's isolation, through LD_PRELOAD. It appends the records that the
 * kernel side would send to one file, for forks, execs, exits and OpenSSL clients, and obeys kill marks and request
 * gates. It sees no plain HTTP and no file changes. The other half is bpf/kernel.py. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
#include "events.h"

#define FOLDER "/run/loopfuse-userspace/"
#define SECOND 1000000000ULL
#define OPENSSL(name) ((int (*)())dlsym(dlopen("libssl.so.3", RTLD_LAZY | RTLD_NOLOAD), name))

static u64 now(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* One write, behind the record's length, so that records of different processes do not mix. */
static void emit(void *head, size_t head_bytes, const void *data, size_t data_bytes) {
    int error = errno, file = open(FOLDER "ring", O_WRONLY | O_APPEND | O_CLOEXEC);
    u32 length = head_bytes + data_bytes;
    writev(file, (struct iovec[]){{&length, sizeof length}, {head, head_bytes}, {(void *)data, data_bytes}}, 3);
    close(file);
    errno = error;
}

static size_t read_file(const char *path, char *text, size_t most) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(file, text, most);
    close(file);
    return size < 0 ? 0 : size;
}

/* A map is a set of files, each named for a pid. */
static int is_in(const char *map) {
    char path[64];
    int error = errno;
    sprintf(path, FOLDER "%s.%d", map, getpid());
    int found = !access(path, F_OK);
    errno = error;
    return found;
}

/* /proc has it only to a tick. */
static u64 birth(void) {
    char stat[1024] = ")";
    u64 ticks = 0;
    read_file("/proc/self/stat", stat, sizeof stat - 1);
    char *field = strrchr(stat, ')');
    for (int number = 2; field && number < 22; number++)
        field = strchr(field + 1, ' ');
    if (field)
        sscanf(field, "%lu", &ticks);
    u64 latest = (ticks + 1) * (SECOND / sysconf(_SC_CLK_TCK)) - 1, time = now();
    return time < latest ? time : latest;
}

static void on_fork(pid_t ppid) {
    struct fork_record record = {KIND_FORK, getpid(), now(), birth(), ppid, getuid()};
    emit(&record, sizeof record, NULL, 0);
}

/* A parent waits for its child's record, or its own exit could come first. */
static __thread int reported[2], parent;

static void before_fork(void) {
    parent = getpid();
    pipe2(reported, O_CLOEXEC);
}

static void in_parent(void) {
    close(reported[1]);
    read(reported[0], &(char){0}, 1);
    close(reported[0]);
}

/* The kernel reports a fork as it happens. Here the parent may be killed first, and then the fork is undone: its child
 * would pass for a process that nobody started. */
static void in_child(void) {
    on_fork(parent);
    if (getppid() && getppid() != parent) /* it is 0 in a new PID namespace */
        raise(SIGKILL);
    close(reported[0]);
    close(reported[1]);
}

/* glibc's own runs no handler. */
pid_t vfork(void) { return fork(); }

__attribute__((constructor)) static void on_exec(void) {
    static char block[1 << 18];
    char *given = (char *)getauxval(AT_EXECFN), start[2] = "", cwd[NAMES_BYTES / 2] = "";
    pthread_atfork(before_fork, in_parent, in_child);
    on_fork(getppid()); /* posix_spawn runs no handler, and root passes over a fork that it knows */
    if (is_in("marks"))
        raise(SIGKILL);

    struct exec_record record = {KIND_EXEC, getpid(), now(), birth(), .ppid = getppid(), .uid = getuid()};
    struct chunk head = {KIND_ARGUMENTS, record.pid, record.time};
    record.argv_bytes = read_file("/proc/self/cmdline", block, sizeof block);
    head.size = record.argv_bytes;
    head.size += read_file("/proc/self/environ", block + head.size, sizeof block - head.size);
    emit(&head, sizeof head, block, head.size);

    record.is_script = read_file(given, start, 2) && !memcmp(start, "#!", 2);
    record.cwd_is_whole = getcwd(cwd, sizeof cwd) != NULL;
    prctl(PR_GET_NAME, record.comm);
    char *end = stpcpy(record.names, given) + 1;
    for (char *slash; (slash = strrchr(cwd, '/')) && slash[1]; *slash = 0)
        end = stpcpy(end, slash + 1) + 1;
    record.names_bytes = end - record.names;
    emit(&record, sizeof record, NULL, 0);
}

/* Whoever reaps a process reports its end. bpf/kernel.py reports those that nobody has reaped yet. */
pid_t wait4(pid_t wanted, int *result, int options, struct rusage *usage) {
    int status = 0;
    pid_t pid = syscall(SYS_wait4, wanted, &status, options, usage);
    if (pid > 0 && (WIFEXITED(status) || WIFSIGNALED(status)))
        emit(&(struct exit_record){KIND_EXIT, pid, now(), status}, sizeof(struct exit_record), NULL, 0);
    if (pid > 0 && result)
        *result = status;
    return pid;
}

pid_t wait3(int *result, int options, struct rusage *usage) { return wait4(-1, result, options, usage); }
pid_t waitpid(pid_t wanted, int *result, int options) { return wait4(wanted, result, options, NULL); }
pid_t wait(int *result) { return wait4(-1, result, 0, NULL); }

/* glibc's own forks and waits without the functions above. */
int system(const char *command) {
    int status = -1;
    pid_t pid = fork();
    if (!pid) {
        execl("/bin/sh", "sh", "-c", command, NULL);
        _exit(127);
    }
    if (pid > 0)
        waitpid(pid, &status, 0);
    return status;
}

/* Nothing is marked on this kernel, so no event ever comes. */
int fanotify_init(void) { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }
int fanotify_mark(void) { return 0; }

/* By descriptor. */
static struct chunk streams[1024];
static int has_reply;

static struct chunk *stream_of(void *ssl) {
    unsigned socket = OPENSSL("SSL_get_fd")(ssl);
    return socket < 1024 && !OPENSSL("SSL_is_server")(ssl) ? &streams[socket] : NULL;
}

static void emit_chunk(struct chunk *stream, u32 kind, const void *data, size_t size) {
    stream->kind = kind, stream->pid = getpid(), stream->time = now(), stream->size = size;
    emit(stream, sizeof *stream, data, size);
}

static void emit_socket(struct chunk stream, int socket) {
    struct sockaddr_in6 local, remote; /* IPv4 has its port in the same place */
    getsockname(socket, &local, &(socklen_t){sizeof local});
    getpeername(socket, &remote, &(socklen_t){sizeof remote});
    stream.sent = ntohs(local.sin6_port), stream.received = ntohs(remote.sin6_port);
    emit_chunk(&stream, KIND_SOCKET, NULL, 0);
}

int SSL_write_ex(void *ssl, const void *data, size_t size, size_t *written) {
    struct chunk *stream = stream_of(ssl);
    if (has_reply && is_in("gates"))
        has_reply = 0, raise(SIGURG);
    if (is_in("marks"))
        raise(SIGKILL);
    int is_done = OPENSSL("SSL_write_ex")(ssl, data, size, written);
    if (is_done > 0 && stream) {
        if (stream->handle != (u64)ssl)
            *stream = (struct chunk){.handle = (u64)ssl, .stream = now()};
        stream->requests += *written > 5 && !memcmp(data, "POST ", 5);
        emit_chunk(stream, KIND_SENT, data, *written);
        if (!stream->sent)
            emit_socket(*stream, stream - streams);
        stream->sent += *written;
    }
    return is_done;
}

int SSL_read_ex(void *ssl, void *data, size_t size, size_t *got) {
    struct chunk *stream = stream_of(ssl);
    int is_done = OPENSSL("SSL_read_ex")(ssl, data, size, got);
    if (is_done > 0 && stream && stream->handle == (u64)ssl) {
        emit_chunk(stream, KIND_RECEIVED, data, *got);
        stream->received += *got;
        has_reply = 1;
    }
    return is_done;
}

void SSL_free(void *ssl) {
    struct chunk *stream = ssl ? stream_of(ssl) : NULL;
    if (stream && stream->handle == (u64)ssl) {
        emit_chunk(stream, KIND_CLOSED, NULL, 0);
        stream->handle = 0;
    }
    OPENSSL("SSL_free")(ssl);
}
