/* Stands in for the kernel's headers: all that BCC's own headers expect of them. */

typedef __UINT8_TYPE__ u8, __u8;
typedef __UINT16_TYPE__ u16, __u16, __be16;
typedef __UINT32_TYPE__ u32, __u32, __be32, __wsum;
typedef unsigned long long u64, __u64, __be64, uint64_t;
typedef __INT8_TYPE__ s8, __s8;
typedef __INT16_TYPE__ s16, __s16;
typedef __INT32_TYPE__ s32, __s32;
typedef long long s64, __s64;
typedef __SIZE_TYPE__ size_t, uintptr_t;
typedef _Bool bool;

#define true 1
#define false 0
#define NULL ((void *)0)
#define offsetof(type, member) __builtin_offsetof(type, member)
#define __aligned_u64 __u64 __attribute__((aligned(8)))
#define __always_inline inline __attribute__((always_inline))

#define CONFIG_BPF_SYSCALL 1
#define KERNEL_VERSION(major, minor, patch) ((major) * 65536 + (minor) * 256 + (patch))
#define LINUX_VERSION_CODE KERNEL_VERSION(5, 8, 0)
