"""Arithmetic on a pixel screen: can a state hold and transform what a cleared screen showed?"""
