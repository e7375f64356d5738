// Elements of any type, as doubles. They round as the simulator's do.
#pragma once

#include "instruction.h"

template <typename To, typename From>
DEVICE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof(To));
    return to;
}

DEVICE u32 bytes_of(Dtype dtype) {
    // A hexadecimal digit for each type, the first one last.
    return 0x1248124812248ULL >> 4 * static_cast<u32>(dtype) & 15;
}

// `bits` may hold anything above the element.
DEVICE double decode(Dtype dtype, u64 bits) {
    switch (dtype) {
        case Dtype::F64: return bit_cast<double>(bits);
        case Dtype::F32: return bit_cast<float>(static_cast<u32>(bits));
        case Dtype::F16: return from_half(static_cast<u16>(bits));
        case Dtype::Bf16: return bit_cast<float>(static_cast<u32>(bits << 16));
        case Dtype::I64: return static_cast<double>(static_cast<long long>(bits));
        case Dtype::I32: return static_cast<int>(bits);
        case Dtype::I16: return static_cast<short>(bits);
        case Dtype::I8: return static_cast<signed char>(bits);
        case Dtype::U64: return static_cast<double>(bits);
        case Dtype::U32: return static_cast<u32>(bits);
        case Dtype::U16: return static_cast<u16>(bits);
        default: return static_cast<u8>(bits);
    }
}

DEVICE u64 encode(Dtype dtype, double value) {
    switch (dtype) {
        case Dtype::F64: return bit_cast<u64>(value);
        case Dtype::F32: return bit_cast<u32>(static_cast<float>(value));
        case Dtype::F16: return to_half(value);
        case Dtype::Bf16: return to_bfloat(value);
        default:
            return dtype == Dtype::U64 && value > 0 ? static_cast<u64>(value)
                                                    : static_cast<u64>(static_cast<long long>(value));
    }
}

DEVICE u64 load_bits(const u8* address, u32 bytes) {
    switch (bytes) {
        case 8: return *reinterpret_cast<const u64*>(address);
        case 4: return *reinterpret_cast<const u32*>(address);
        case 2: return *reinterpret_cast<const u16*>(address);
        default: return *address;
    }
}

DEVICE void store_bits(u8* address, u32 bytes, u64 bits) {
    switch (bytes) {
        case 8: *reinterpret_cast<u64*>(address) = bits; break;
        case 4: *reinterpret_cast<u32*>(address) = static_cast<u32>(bits); break;
        case 2: *reinterpret_cast<u16*>(address) = static_cast<u16>(bits); break;
        default: *address = static_cast<u8>(bits);
    }
}

DEVICE_OUTLINED double load_element(const u8* address, Dtype dtype) {
    return decode(dtype, load_bits(address, bytes_of(dtype)));
}

DEVICE_OUTLINED void store_element(u8* address, Dtype dtype, double value) {
    store_bits(address, bytes_of(dtype), encode(dtype, value));
}

// A NaN loses to any number.
template <typename Real>
DEVICE Real larger(Real a, Real b) {
    return a > b || b != b ? a : b;
}

DEVICE double reduce(u8 function, double old, double value) {
    const auto a = static_cast<long long>(old);
    const auto b = static_cast<long long>(value);
    switch (static_cast<Reduction>(function)) {
        case Reduction::Add: return old + value;
        case Reduction::Min: return -larger(-old, -value);
        case Reduction::Max: return larger(old, value);
        case Reduction::And: return static_cast<double>(a & b);
        case Reduction::Or: return static_cast<double>(a | b);
        case Reduction::Xor: return static_cast<double>(a ^ b);
        default: return value;
    }
}

// The aligned word that holds an element of a tensor, for atomic access whatever its size.
struct Holder {
    u64* word;
    u32 shift;

    DEVICE explicit Holder(u8* element)
        : word(reinterpret_cast<u64*>(element - reinterpret_cast<u64>(element) % 8)),
          shift(reinterpret_cast<u64>(element) % 8 * 8) {}
};

DEVICE double load_signal(u8* element, Dtype dtype) {
    const Holder holder(element);
    return decode(dtype, load_acquire(holder.word) >> holder.shift);
}

// Atomically. It tries again only when another has written, so it needs no deadline.
DEVICE_OUTLINED void combine(u8* element, Dtype dtype, u8 function, double value) {
    const Holder holder(element);
    const u64 mask = ~0ULL >> (64 - 8 * bytes_of(dtype)) << holder.shift;
    for (u64 old = load_acquire(holder.word);;) {
        const u64 bits = encode(dtype, reduce(function, decode(dtype, old >> holder.shift), value));
        const u64 found =
            compare_exchange_relaxed(holder.word, old, (old & ~mask) | (bits << holder.shift & mask));
        if (found == old) return;
        old = found;
    }
}
