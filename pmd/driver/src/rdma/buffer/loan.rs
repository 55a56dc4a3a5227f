//! A buffer as an Ethernet send queue sees it.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::{iter, ptr};

use super::{Buffer, Inner};
use crate::control::Object;
use crate::resources::{Function, Lendable, Loan, Part};

impl Buffer {
    #[inline(always)]
    fn own_part(&self) -> Part<'_> {
        Part { bytes: self, lkey: self.0.lkey, address: self.0.receive_segment.address() }
    }
}

impl Lendable for Buffer {
    fn domain_on(&self, function: &Function) -> Option<u32> {
        let is_one_domain = self.segments().all(|buffer| buffer.0.domain == self.0.domain);
        (is_one_domain && ptr::eq(self.0.backing.domain().function(), function))
            .then_some(self.0.domain)
    }

    #[inline(always)]
    fn only_part(&self, domain: u32) -> Option<Part<'_>> {
        (self.domain_if_unchained() == domain).then(|| self.own_part())
    }

    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.segments().flat_map(|it| iter::once(it.own_part()).chain(it.0.shared_parts()))
    }

    #[inline(always)]
    fn lend(self) -> Box<dyn Loan> {
        self.into_box()
    }

    #[inline(always)]
    fn take_back(loan: Box<dyn Loan>) -> Self {
        let inner = (loan as Box<dyn Any>).downcast().expect("only buffers are lent");
        Self(ManuallyDrop::new(inner))
    }
}

impl Loan for Inner {
    fn outlive(self: Box<Self>, queue: &Object) {
        Buffer(ManuallyDrop::new(self)).outlive(&[queue]);
    }
}
