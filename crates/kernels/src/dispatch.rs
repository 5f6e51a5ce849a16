//! Choosing, at run time, the widest vectors that the CPU has.

use std::sync::OnceLock;

use crate::lanes::{self, Lanes};

const SETTING: &str = "GENGAP_KERNEL";
/// Raised by every change to the order of a kernel's sums.
const REVISION: u32 = 2;

/// An instruction set that this CPU is known to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(Set);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

/// Work that is written once for every width of vector.
pub(crate) trait Job {
    type Output;

    /// Must be `#[inline(always)]`, to be compiled with the caller's instruction set.
    fn run<L: Lanes>(self) -> Self::Output;
}

impl Kernel {
    /// Every kernel that this CPU can run, the fastest first.
    pub fn available() -> Vec<Self> {
        let mut kernels = Vec::new();
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("popcnt")
        {
            if is_x86_feature_detected!("avx512f") {
                kernels.push(Self(Set::Avx512));
            }
            kernels.push(Self(Set::Avx2));
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("neon") {
            kernels.push(Self(Set::Neon));
        }
        kernels.push(Self(Set::Portable));
        kernels
    }

    /// The kernel that `GENGAP_KERNEL` names, or the fastest if it is not set.
    pub fn requested() -> Result<Self, String> {
        let available = Self::available();
        let Some(wanted) = std::env::var_os(SETTING).filter(|wanted| !wanted.is_empty()) else {
            return Ok(available[0]);
        };
        available.iter().copied().find(|kernel| wanted == kernel.name()).ok_or_else(|| {
            let names: Vec<_> = available.iter().map(|kernel| kernel.name()).collect();
            format!("{SETTING} is {wanted:?}, but this CPU's kernels are {}", names.join(", "))
        })
    }

    /// The kernel that this process uses. A bad setting, which [`Self::requested`] reports, is
    /// ignored here.
    pub fn current() -> Self {
        static CURRENT: OnceLock<Kernel> = OnceLock::new();
        *CURRENT.get_or_init(|| Self::requested().unwrap_or_else(|_| Self::available()[0]))
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Set::Neon => "neon",
            Set::Portable => "portable",
        }
    }

    /// Equal for two kernels only if they round alike, so that one may finish the other's work.
    pub fn rounding(self) -> String {
        format!("{} {REVISION}", self.name())
    }

    /// The number of f32 values in a vector.
    pub(crate) fn width(self) -> usize {
        struct Width;
        impl Job for Width {
            type Output = usize;

            #[inline(always)]
            fn run<L: Lanes>(self) -> usize {
                L::WIDTH
            }
        }
        self.run(Width)
    }

    #[inline]
    pub(crate) fn run<J: Job>(self, job: J) -> J::Output {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx512f,avx2,fma,bmi1,popcnt")]
        fn avx512<J: Job>(job: J) -> J::Output {
            job.run::<lanes::Avx512>()
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,bmi1,popcnt")]
        fn avx2<J: Job>(job: J) -> J::Output {
            job.run::<lanes::Avx2>()
        }
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: only `available` makes a `Kernel`, after it has seen these features.
            Set::Avx512 => unsafe { avx512(job) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Set::Avx2 => unsafe { avx2(job) },
            #[cfg(target_arch = "aarch64")]
            Set::Neon => job.run::<lanes::Neon>(),
            Set::Portable => job.run::<lanes::Portable>(),
        }
    }
}

/// Evaluates an expression compiled for the current kernel's vectors. Whatever hot code it calls
/// must be `#[inline(always)]`.
#[macro_export]
macro_rules! vectorized {
    ($work:expr) => {
        $crate::vectorized(
            #[inline(always)]
            || $work,
        )
    };
}

#[doc(hidden)]
#[inline]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    struct Closure<F>(F);
    impl<T, F: FnOnce() -> T> Job for Closure<F> {
        type Output = T;

        #[inline(always)]
        fn run<L: Lanes>(self) -> T {
            self.0()
        }
    }
    Kernel::current().run(Closure(work))
}
