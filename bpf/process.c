/* Fork, exec and exit of every process in scope. Raw tracepoints need neither tracefs nor kprobes. */

#define SIGNAL_GROUP_EXIT 4
#define NAME_BYTES 256
#define DEEPEST_FOLDER 48
#define PIDTYPE_PGID 2
#define S_IFMT 0170000
#define S_IFREG 0100000
#define S_IFIFO 0010000
#define AS_GROUP (1u << 31) /* tells a process group from a process, in `shares` */

/* The process groups whose records were dropped since the collector last looked. */
BPF_HASH(floods, u32, u32, 1024);

/* A job that floods the ring with processes loses its own records, so that only agents in that job have gaps. */
INLINE bool is_flooding(u64 size) {
    if (ring_backlog() < RING_BYTES / 2)
        return false;
    u64 signal = FIELD(u64, bpf_get_current_task(), task_struct, signal);
    u32 group = number_of(FIELD(u64, signal + PIDTYPE_PGID * sizeof(u64), signal_struct, pids)), yes = 1;
    if (take_share(group | AS_GROUP, size, bpf_ktime_get_boot_ns()))
        return false;
    count(floods.update(&group, &yes) ? LOST_PROCESS_RECORDS : LOST_PROCESSES, 1);
    return true;
}

INLINE u64 birth_of(u64 task) {
    return FIELD(u64, FIELD(u64, task, task_struct, group_leader), task_struct, start_boottime);
}

int on_sched_process_fork(u64 *args) {
    u64 child = args[1];
    u32 pid = pid_of(child);
    if (!pid || FIELD(u64, child, task_struct, group_leader) != child)
        return 0;
    struct fork_record record = {.kind = KIND_FORK, .pid = pid, .time = bpf_ktime_get_boot_ns(),
                                 .birth = birth_of(child), .ppid = current_pid(), .uid = bpf_get_current_uid_gid()};
    inherit_mark(record.ppid, pid);
    if (!is_flooding(sizeof(record)))
        emit_record(&record, sizeof(record));
    return 0;
}

/* Appends the working directory's names. By the time Python could ask /proc, a short command is gone. */
INLINE void add_cwd(struct exec_record *record, u64 task) {
    u64 fs = FIELD(u64, task, task_struct, fs);
    u64 root = FIELD(u64, fs + OFFSET(fs_struct, root), path, dentry);
    u64 root_mount = FIELD(u64, fs + OFFSET(fs_struct, root), path, mnt) - OFFSET(mount, mnt);
    u64 folder = FIELD(u64, fs + OFFSET(fs_struct, pwd), path, dentry);
    u64 mount = FIELD(u64, fs + OFFSET(fs_struct, pwd), path, mnt) - OFFSET(mount, mnt);
#pragma nounroll
    for (u32 i = 0; i < DEEPEST_FOLDER; i++) {
        if (folder == root && mount == root_mount) {
            record->cwd_is_whole = 1;
            return;
        }
        if (folder == FIELD(u64, mount + OFFSET(mount, mnt), vfsmount, mnt_root)) {
            folder = FIELD(u64, mount, mount, mnt_mountpoint);
            mount = FIELD(u64, mount, mount, mnt_parent);
            continue;
        }
        /* The position lives in the record, where the verifier does not follow it through every turn. */
        u64 used = *(volatile u32 *)&record->names_bytes;
        if (used >= NAMES_BYTES)
            return;
        u64 name = FIELD(u64, folder + OFFSET(dentry, d_name), qstr, name);
        record->names_bytes += read_kernel_text(record->names + used, NAME_BYTES, (void *)name);
        folder = FIELD(u64, folder, dentry, d_parent);
    }
}

INLINE u64 stdin_of(u64 task) {
    u64 table = FIELD(u64, FIELD(u64, task, task_struct, files), files_struct, fdt);
    return READ_AT(u64, FIELD(u64, table, fdtable, fd));
}

/* A socket does not count: Node.js gives one to every child, with or without input. */
INLINE bool has_input(u64 task, u64 parent) {
    u64 file = stdin_of(task);
    u16 type = FIELD(u16, FIELD(u64, file, file, f_inode), inode, i_mode) & S_IFMT;
    return (type == S_IFIFO || type == S_IFREG) && file != stdin_of(parent);
}

int on_sched_process_exec(u64 *args) {
    u32 pid = current_pid();
    if (!pid)
        return 0;
    enforce(pid);
    /* A thread that execs takes over its leader's id, and no exit reports the one that it had. */
    u64 former_thread = bpf_get_current_pid_tgid() >> 32 << 32 | (u32)args[1];
    tls_calls.delete(&former_thread);
    u64 task = args[0], binprm = args[2];
    u64 memory = FIELD(u64, task, task_struct, mm);
    u64 start = FIELD(u64, memory, mm_struct, arg_start);
    /* The environment follows argv in memory. Its secrets are masked wherever they turn up later. */
    u64 size = FIELD(u64, memory, mm_struct, env_end) - start;
    if (is_flooding(sizeof(struct exec_record) + size))
        return 0;
    merge_paths();
    struct chunk head = {.kind = KIND_ARGUMENTS, .pid = pid, .time = bpf_ktime_get_boot_ns()};
    emit_user_buffer(&head, &head.sent, start, size, ARGUMENT_CHUNKS);

    struct exec_record *record = ring.ringbuf_reserve(sizeof(struct exec_record));
    if (!record) {
        count(LOST_PROCESS_RECORDS, 1);
        return 0;
    }
    u64 path = FIELD(u64, binprm, linux_binprm, filename);
    record->kind = KIND_EXEC;
    record->pid = pid;
    record->time = head.time;
    record->birth = birth_of(task);
    record->inode = FIELD(u64, FIELD(u64, FIELD(u64, binprm, linux_binprm, file), file, f_inode), inode, i_ino);
    u64 parent = FIELD(u64, task, task_struct, real_parent);
    record->ppid = pid_of(parent);
    record->has_input = has_input(task, parent);
    record->uid = bpf_get_current_uid_gid();
    record->argv_bytes = FIELD(u64, memory, mm_struct, arg_end) - start;
    record->is_script = FIELD(u64, binprm, linux_binprm, interp) != path;
    record->cwd_is_whole = 0;
    bpf_get_current_comm(record->comm, sizeof(record->comm));
    record->names_bytes = read_kernel_text(record->names, NAMES_BYTES, (void *)path);
    add_cwd(record, task);
    ring.ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    wake_for_news();
    return 0;
}

int on_sched_process_exit(u64 *args) {
    u32 pid = current_pid();
    if (!pid)
        return 0;
    u64 thread = bpf_get_current_pid_tgid();
    tls_calls.delete(&thread);

    u64 task = args[0];
    u64 group = FIELD(u64, task, task_struct, signal);
    if (FIELD(u32, group, signal_struct, live))
        return 0;
    struct exit_record record = {.kind = KIND_EXIT, .pid = pid, .time = bpf_ktime_get_boot_ns()};
    if (FIELD(u32, group, signal_struct, flags) & SIGNAL_GROUP_EXIT)
        record.status = FIELD(u32, group, signal_struct, group_exit_code);
    else
        record.status = FIELD(u32, task, task_struct, exit_code);
    record.oom = FIELD(u64, group, signal_struct, oom_mm) != 0;
    marks.delete(&pid);
    gates.delete(&pid);
    if (!is_flooding(sizeof(record)))
        emit_record(&record, sizeof(record));
    return 0;
}
