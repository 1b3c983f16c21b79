//! Huge pages for large arrays. Filling fresh memory otherwise costs more in page faults than in copying.
#![allow(unsafe_code)]

use bytemuck::Zeroable;

/// Asks for huge pages behind `array`'s capacity. The kernel is free to refuse.
pub(crate) fn prefer_huge<T>(array: &mut Vec<T>) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = array.as_mut_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let len = (array.capacity() * size_of::<T>()).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if len > 0 {
            let advice = rustix::mm::Advice::LinuxHugepage;
            // SAFETY: the range lies within the vector's allocation, and this advice changes no content.
            let _ = unsafe { rustix::mm::madvise(start.add(skipped).cast(), len, advice) };
        }
    }
}

/// `len` zeros, on pages that are not touched yet.
pub(crate) fn zeros<T: Zeroable>(len: usize) -> Vec<T> {
    let mut array = bytemuck::zeroed_vec(len);
    prefer_huge(&mut array);
    array
}
