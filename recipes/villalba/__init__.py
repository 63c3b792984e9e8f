"""The data, systems and published figures behind the recipe `villalba2013`."""
