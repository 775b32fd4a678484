from django.shortcuts import render

from .models import Visit


def visit(request):
    Visit.objects.create(name=request.POST["name"])
    return render(request, "visits/list.html", {"visits": Visit.objects.order_by("id")})
